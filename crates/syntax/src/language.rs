//! The one table of file extensions: it takes a path, and says what the file is written in.

/// A programming language, or a format of text.
#[derive(Debug, PartialEq, Eq)]
pub struct Language {
    /// As a Markdown code block is tagged.
    pub name: &'static str,
    /// What builds and runs it.
    pub family: Family,
    extensions: &'static str,
}

/// Languages that share their build tools and test runners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Family {
    Perl,
    Php,
    Ruby,
    C,
    DotNet,
    Swift,
    Jvm,
    JavaScript,
    Go,
    Rust,
    Python,
    Shell,
    Data,
    Prose,
}

const fn language(name: &'static str, family: Family, extensions: &'static str) -> Language {
    Language { name, family, extensions }
}

const LANGUAGES: &[Language] = &[
    language("python", Family::Python, "py pyi pyw"),
    language("cython", Family::Python, "pyx pxd"),
    language("javascript", Family::JavaScript, "js jsx mjs cjs"),
    language("typescript", Family::JavaScript, "ts mts cts"),
    language("tsx", Family::JavaScript, "tsx"),
    language("rust", Family::Rust, "rs"),
    language("go", Family::Go, "go"),
    language("java", Family::Jvm, "java"),
    language("kotlin", Family::Jvm, "kt"),
    language("scala", Family::Jvm, "scala"),
    language("groovy", Family::Jvm, "groovy"),
    language("c", Family::C, "c"),
    // A `.h` file may be in either language, and the C++ grammar reads both.
    language("cpp", Family::C, "h cc cpp cxx c++ hh hpp hxx h++ inl tcc"),
    language("csharp", Family::DotNet, "cs"),
    language("swift", Family::Swift, "swift"),
    language("ruby", Family::Ruby, "rb rake gemspec"),
    language("php", Family::Php, "php"),
    language("perl", Family::Perl, "pl pm"),
    language("sh", Family::Shell, "sh bash"),
    language("json", Family::Data, "json"),
    language("toml", Family::Data, "toml"),
    language("yaml", Family::Data, "yaml yml"),
    language("xml", Family::Data, "xml"),
    language("ini", Family::Data, "ini cfg"),
    language("text", Family::Prose, "md markdown rst adoc"),
];

impl Language {
    /// The language of a file, by its extension in any letter case.
    pub fn of(path: &str) -> Option<&'static Language> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().find(|it| it.extensions.split(' ').any(|known| known.eq_ignore_ascii_case(extension)))
    }

    /// What starts a comment that runs to the end of its line.
    pub fn line_comment(&self) -> Option<&'static str> {
        match self.family {
            Family::Prose => None,
            Family::Data if matches!(self.name, "json" | "xml") => None,
            Family::Python | Family::Ruby | Family::Perl | Family::Shell | Family::Data => Some("#"),
            _ => Some("//"),
        }
    }
}

impl Family {
    /// The family of a file, by its extension.
    pub fn of(path: &str) -> Option<Family> {
        Language::of(path).map(|language| language.family)
    }

    /// Whether its files are programs, as opposed to data or text.
    pub fn is_code(self) -> bool {
        !matches!(self, Family::Data | Family::Prose)
    }

    /// Whether an edit takes effect only after a build.
    pub fn is_compiled(self) -> bool {
        matches!(self, Family::C | Family::DotNet | Family::Swift | Family::Jvm | Family::Go | Family::Rust)
    }
}
