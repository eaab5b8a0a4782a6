use crate::secrets::{Area, Decision, Untracked};

fn decide(path: &str, text: &str, is_ignored: bool) -> Decision {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
    std::fs::write(root.path().join(path), text).unwrap();
    Untracked { path, is_ignored, area: Area::User }.decide(root.path())
}

#[test]
fn a_value_with_no_telling_name_is_hidden() {
    let (password, phrase) =
        ("Tr0ub4dor-x91", "lamp orbit velvet cactus ripple oven tunnel mango drift salad anchor wolf");
    let codes = "1a2b3-c4d5e\n".repeat(8);
    for (path, text, value) in [
        ("e2e/.auth/me.json", r#"{"cookies":[{"name":"sid","value":"@@","domain":"a.example"}]}"#, password),
        ("site-recovery-codes.txt", "@@", &codes),
        ("words.txt", "@@\n", phrase),
        ("wallet.js", "const w = fromPhrase('@@');\n", phrase),
        ("deploy.sh", "sshpass -p '@@' ssh -p 2222 me@host\n", password),
        ("push.sh", "docker login -u me -p @@ r.example\n", password),
        ("init.sql", "CREATE USER app IDENTIFIED BY '@@';\n", password),
        ("send.py", "smtp.login(user, \"@@\")\n", "qhzkwmxbtrplvdnc"),
        ("get.py", "get(url, auth=('me', '@@'))\n", password),
        ("db.go", "var dsn = \"app:@@@tcp(db:3306)/shop\"\n", password),
        ("k8s/db.yaml", "kind: Secret\r\ndata:\r\n  db: @@\r\n", "VmVsdmV0"),
        ("k8s/db.yaml", "stringData:\n  conf: |\n    @@\nkind: Secret\n", password),
        ("k8s/db.json", r#"{"kind":"Secret","data":{"a":"eHl6eg==","db":"@@"}}"#, "VmVsdmV0"),
        ("secret.yaml", "db: {{ \"@@\" | b64enc }}\n", password),
        (".npmrc", "engine-strict=true\n//r.example/:_authToken=@@\n", "tulip"),
    ] {
        for is_ignored in [false, true] {
            match decide(path, &text.replacen("@@", value, 1), is_ignored) {
                Decision::Show => panic!("{path} is shown: {text}"),
                Decision::Mask(shown) => assert!(!String::from_utf8_lossy(&shown).contains(value), "{text}"),
                Decision::Withhold => {}
            }
        }
    }
}

#[test]
fn new_work_that_is_only_about_secrets_is_shown() {
    for (path, text) in [
        ("conf.py", "PASSWORD_HASHER = \"pbkdf2_sha256\"\nTOKEN_BACKEND = \"redis_cluster_v2\"\n"),
        ("pg.conf", "password = scram-sha-256\n"),
        ("locales/de.json", r#"{"password":"Passwort","token":"Zugangsschlüssel","auth":"Authentifizierung"}"#),
        ("locales/fr/credentials.json", r#"{"title":"Identifiants"}"#),
        ("chart/secret.yaml", "apiVersion: v1\nkind: Secret\ndata:\n  password: {{ .Values.pw | b64enc }}\n"),
        (".npmrc", "engine-strict=true\n@me:registry=https://r.example/\n"),
        ("notes.md", "the quick brown fox jumps over some lazy dogs and runs away\n"),
    ] {
        assert_eq!(decide(path, text, false), Decision::Show, "{path}");
    }
}
