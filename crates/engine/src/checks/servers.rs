//! Recognises the tests that lack a server. The sandbox cannot reach the user's, so these may well pass for the user.

use std::sync::LazyLock;

use offshoot_syntax::words::pattern;
use offshoot_testrun::{Report, Status};
use regex::Regex;

pub static NO_SERVER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)connection ?refused|ECONNREFUSED|ConnectionError",
        r"|(could ?n[o']t|can ?n?[o']t|failed to|unable to) connect"
    ))
});

static SERVER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\b(server|service|daemon|broker|database|db|connection|docker",
        r"|redis|postgres(ql)?|mysql|mariadb|mongo(db)?|memcached?|rabbitmq|kafka|elasticsearch)\b"
    ))
});

/// To name a server is not enough: "Database doesn't support JSON" is skipped for the user too.
static IS_ABSENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(not|n't) (running|available|reachable|listening|responding|started)|un(available|reachable)|is down",
        r"|\b(no|needs?|requires?|without)( an?)? (running|live)\b",
        r"|\bno \w* ?(server|daemon|broker|connection)([^\w-]|$)"
    ))
});

/// The tests that fail, or skip themselves, for want of a server, each with what it said.
pub fn tests_without_one(report: &Report) -> impl Iterator<Item = (&str, String)> {
    report.tests.iter().filter_map(|(name, test)| {
        let said = match test.outcome {
            Status::Passed => None,
            Status::Failed => Some(report.explain(name)).filter(|said| NO_SERVER.is_match(said)),
            Status::Skipped => Some(test.message.clone()).filter(|reason| blames_a_server(reason)),
        };
        Some((name.as_str(), said?))
    })
}

fn blames_a_server(reason: &str) -> bool {
    NO_SERVER.is_match(reason) || SERVER.is_match(reason) && IS_ABSENT.is_match(reason)
}

/// A command that starts an empty server of the kind that the tests speak of.
pub fn command_for(said: &str) -> Option<&'static str> {
    let known = [
        (r"(?i)redis|\b6379\b", "redis-server --dir /tmp"),
        (
            r"(?i)postgres|psycopg|\b5432\b",
            "bin=$(pg_config --bindir) && $bin/initdb -D /tmp/pg -U postgres -A trust && $bin/postgres -D /tmp/pg -k /tmp",
        ),
    ];
    known.into_iter().find(|(signs, _)| pattern(signs).is_match(said)).map(|(_, command)| command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_for_a_missing_server_is_told_from_one_for_a_missing_feature() {
        for reason in [
            "Redis is not running",
            "PostgreSQL server at localhost:5432 isn't reachable",
            "cannot connect to the broker",
            "store_test.go:14: dial tcp 127.0.0.1:6379: connect: connection refused",
            "requires a running MongoDB",
            "no memcached server",
            "database unavailable",
        ] {
            assert!(blames_a_server(reason), "{reason}");
        }
        for reason in [
            "Database doesn't support feature(s): supports_json_field",
            "PostgreSQL specific tests",
            "Redis backend not configured",
            "numpy is not available",
            "no server-side cursors",
            "",
        ] {
            assert!(!blames_a_server(reason), "{reason}");
        }
    }
}
