//! Finds the code in a reply.

/// A fenced block, or a whole reply that has none.
#[derive(Debug, PartialEq)]
pub struct Block<'a> {
    /// What may be the name of its file: from the fence, a comment in its first line, or the line above it.
    pub path: Option<&'a str>,
    pub lines: Vec<&'a str>,
}

pub fn blocks(reply: &str) -> Vec<Block<'_>> {
    // Some servers leave reasoning in the text, and it quotes code that is not the answer.
    let reply = match reply.split_once("</think>") {
        Some((reasoning, answer)) if reasoning.trim_start().starts_with("<think>") => answer,
        _ => reply,
    };
    let mut blocks = Vec::new();
    let mut lines = reply.lines();
    let mut above = "";
    while let Some(line) = lines.next() {
        match Fence::of(line) {
            Some(fence) => {
                let body = lines.by_ref().take_while(|line| !fence.is_closed_by(line));
                let body = body.map(|line| line.strip_prefix(fence.indent).unwrap_or(line));
                blocks.push(Block::new(std::mem::take(&mut above), fence.info, body.collect()));
            }
            None if !line.trim().is_empty() => above = line,
            None => {}
        }
    }
    if blocks.is_empty() {
        blocks.push(Block::new("", "", reply.lines().collect()));
    }
    blocks.retain(|block| block.lines.iter().any(|line| !line.trim().is_empty()));
    blocks
}

impl<'a> Block<'a> {
    fn new(above: &'a str, info: &'a str, mut lines: Vec<&'a str>) -> Self {
        let comment = lines.first().and_then(|line| line.strip_prefix("# ").or(line.strip_prefix("// ")));
        let in_comment = comment.and_then(lone_path);
        if in_comment.is_some() {
            lines.remove(0);
        }
        let in_fence = info.rsplit([' ', ':', '=']).next().and_then(lone_path);
        Self { path: in_fence.or(in_comment).or(lone_path(above)), lines }
    }
}

/// The file name that is all of `text`, less markup and a label.
fn lone_path(text: &str) -> Option<&str> {
    let is_markup = |c: char| c.is_whitespace() || "#*`\"':".contains(c);
    let text = text.trim_matches(is_markup);
    let text = ["File:", "file:"].iter().find_map(|label| text.strip_prefix(label)).unwrap_or(text);
    let path = text.trim_matches(is_markup).trim_start_matches("./");
    let (_, extension) = path.rsplit_once('.')?;
    let is_name = !extension.is_empty() && extension.chars().all(char::is_alphanumeric);
    (is_name && !path.contains(|c: char| c.is_whitespace() || c.is_control())).then_some(path)
}

struct Fence<'a> {
    indent: &'a str,
    marks: &'a str,
    info: &'a str,
}

impl<'a> Fence<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let mark = rest.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let (marks, info) = rest.split_at(rest.len() - rest.trim_start_matches(mark).len());
        (marks.len() >= 3 && !info.contains(mark)).then(|| Self { indent, marks, info: info.trim() })
    }

    /// A fence that is indented further belongs to the code, as in a docstring.
    fn is_closed_by(&self, line: &str) -> bool {
        Fence::of(line).is_some_and(|other| {
            other.marks.starts_with(self.marks) && other.info.is_empty() && other.indent.len() < self.indent.len() + 4
        })
    }
}

/// A fence that nothing in `code` can close.
pub fn fence_for(code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(3.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_from_any_usual_place() {
        for reply in [
            "**src/a.py**\n\n```python\nx = 1\n```",
            "### File: `./src/a.py`\r\n```\r\nx = 1\r\n```\r\nDone.",
            "```python:src/a.py\nx = 1\n```",
            "Like so:\n  ~~~py\n  # src/a.py\n  x = 1\n  ~~~",
            "<think>\n```\nx = 0\n```\n</think>src/a.py\n```\nx = 1",
        ] {
            assert_eq!(blocks(reply), [Block { path: Some("src/a.py"), lines: vec!["x = 1"] }], "{reply}");
        }
        assert_eq!(blocks("Fixed.\n```\nx\n```")[0].path, None);
    }

    #[test]
    fn any_code_survives_its_fence() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["`", "```", "~~~", "\n", " ", "    ", "é", "x", "</think>"];
        for _ in 0..2000 {
            let noise: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            blocks(&noise);
            let code = format!("x{noise}x");
            let fence = fence_for(&code);
            assert_eq!(blocks(&format!("{fence}\n{code}\n{fence}"))[0].lines.join("\n"), code);
        }
    }
}
