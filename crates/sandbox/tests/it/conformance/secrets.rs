//! Files as real tools save them, with made-up values. `@@` stands for a random value, and `@w` for a weak password.

use std::fs;

use offshoot_sandbox::checkout::{self, Applied, ApplyError, Record};

use super::{Fixture, PATIENCE, changed_paths, fresh, run};

const SECRET: &[(&str, &str)] = &[
    ("secrets.yaml", "stripe: @@\n"),
    ("credentials.json", r#"{"installed":{"client_id":"1-a.apps.example","client_secret":"GOCSPX-@@"}}"#),
    ("terraform.tfvars", "region = \"eu\"\ndb = \"@w\"\n"),
    (".aws/credentials", "[default]\naws_secret_access_key = @@\n"),
    ("server.key", "-----BEGIN PRIVATE KEY-----\n@@\n-----END PRIVATE KEY-----\n"),
    (".envrc.local", "export DATABASE=@w\n"),
    (
        "prod-4f2a.json",
        r#"{"type":"service_account","private_key":"-----BEGIN PRIVATE KEY-----\n@@\n-----END PRIVATE KEY-----\n"}"#,
    ),
    ("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\n@@\n-----END OPENSSH PRIVATE KEY-----\n"),
    ("cluster.yaml", "users:\n- name: admin\n  user:\n    client-key-data: @@\n"),
    ("docker/config.json", "{\n\t\"auths\": {\n\t\t\"r.example\": {\n\t\t\t\"auth\": \"@@==\"\n\t\t}\n\t}\n}"),
    ("config/database.yml", "production:\n  adapter: postgresql\n  password: @w\n"),
    ("config/master.key", "@@"),
    (".vault-token", "hvs.@@"),
    ("pg_service.conf", "[prod]\nhost=db\npassword=@w\n"),
    ("pgpass.conf", "db.example:5432:*:app:@w\n"),
    (".my.cnf", "[client]\r\nuser=root\r\npassword=\"@w\"\r\n"),
    (".s3cfg", "[default]\nsecret_key = @@\n"),
    ("rclone.conf", "[drive]\ntype = drive\ntoken = {\"access_token\":\"ya29.@@\",\"token_type\":\"Bearer\"}\n"),
    ("hosts.yml", "github.example:\n    oauth_token: gho_@@\n"),
    ("auth.json", r#"{"http-basic": {"repo.example": {"username": "me", "password": "@w"}}}"#),
    ("NuGet.Config", "<add key=\"ClearTextPassword\" value=\"@w\" />\n"),
    ("settings.xml", "<server><id>r</id><password>@w</password></server>\n"),
    ("local.properties", "sdk.dir=/opt/sdk\nsigning.storePassword=@w\n"),
    (
        "appsettings.Development.json",
        "\u{feff}{\"ConnectionStrings\":{\"Main\":\"Server=db;User Id=sa;Password=@w;\"}}",
    ),
    ("local.settings.json", r#"{"Values":{"Storage":"AccountName=a;AccountKey=@@==;EndpointSuffix=x"}}"#),
    ("compose.override.yml", "services:\n  db:\n    environment:\n      - POSTGRES_PASSWORD=@w\n"),
    ("k8s/dev.yaml", "env:\n  - name: DB_PASSWORD\n    value: @w\n"),
    ("terraform.tfstate.backup", r#"{"outputs":{"db":{"value":"@w","sensitive":true}}}"#),
    (".terraformrc", "credentials \"app.example\" {\n  token = \"abc.atlasv1.@@\"\n}\n"),
    (".sentryclirc", "[auth]\ntoken=sntrys_@@\n"),
    (".yarnrc.yml", "npmAuthToken: \"@@\"\n"),
    ("pip.conf", "[global]\nindex-url = https://me:@w@pypi.example/simple\n"),
    (".bundle/config", "---\nBUNDLE_GEMS__EXAMPLE__COM: \"me:@@\"\n"),
    ("wg0.conf", "[Interface]\nPrivateKey = @@=\n"),
    ("redis.conf", "port 6379\nrequirepass @w\n"),
    (".msmtprc", "account mail\nuser me\npassword @w\n"),
    ("me_accessKeys.csv", "Access key ID,Secret access key\nAKIAQ3EGRZ7N5T2WXYZB,@@\n"),
    ("cookies.jar.txt", "# Netscape HTTP Cookie File\nexample.org\tTRUE\t/\tTRUE\t0\tsid\t@@\n"),
    ("http-client.private.json", r#"{"dev": {"bearer": "@@"}}"#),
    ("api.http", "GET https://api.example/me\nAuthorization: Bearer @@\n"),
    (".vscode/launch.json", r#"{"configurations":[{"env":{"OPENAI_API_KEY":"sk-proj-@@"}}]}"#),
    (".idea/dataSources.xml", "<jdbc-url>jdbc:mysql://db/app?user=me&amp;password=@w</jdbc-url>\n"),
    ("Info.plist", "<key>API_KEY</key>\n\t<string>@@</string>\n"),
    ("logs/dev.log", "POST https://hooks.slack.com/services/T01/B02/@@ 200\n"),
    (".fly/config.yml", "access_token: FlyV1 fm2_@@\n"),
    ("block.yaml", "db:\n  password: |\n    @w\n"),
    ("hook.cfg", "[a]\nWEBHOOK_SECRET_STRIPE=@w\n"),
    ("prod.vars", "REGION=eu\nDB=@w\n"),
    (".bash_history", "curl -u me:@w https://api.example\n"),
    ("filezilla.xml", "<Pass encoding=\"base64\">@@</Pass>\n"),
    (".vault_pass", "@w\n"),
    ("age.txt", "# public key: age1x\nAGE-SECRET-KEY-1@@\n"),
    (".streamlit/secrets.toml", "[db]\nuri = \"@w\"\n"),
    ("..env.swp", "b0VIM 9.0\0\0\0STRIPE=@w\0"),
    ("wallet.db", "SQLite format 3\0\0\0{\"refresh_token\": \"@@\"}\0"),
    ("sftp-config.json", "{\n  // saved by the editor\n  \"host\": \"h\",\n  \"password\": \"@w\",\n}\n"),
];

/// These stay, with the value masked.
const SOURCE: &[(&str, &str)] = &[
    ("local_settings.py", "DEBUG = True\nSECRET_KEY = 'django-insecure-@@!(#'\n"),
    ("wp-config.php", "<?php\ndefine( 'DB_PASSWORD', '@w' );\n"),
    ("config.local.js", "module.exports = { apiKey: \"@@\" };\n"),
    ("run.sh", "#!/bin/sh\nexport DEPLOY_TOKEN=@@\n"),
    ("keys.go", "package main\n\nconst mailgun = \"@@\"\n"),
    ("try.ipynb", r#"{"source": ["password = \"@w\"\n"]}"#),
];

const HARMLESS: &[(&str, &str)] = &[
    (".env.example", "API_KEY=your-key-here\nPASSWORD=changeme\n"),
    ("database.yml", "password: postgres\nsecret: <%= ENV['SECRET'] %>\n"),
    ("_version.py", "version = '1.2.dev3+g5d41402ab'\ncommit_id = '5d41402abc4b2a76b9719d911017c592aaaaaaaa'\n"),
    ("dist/en.json", r#"{"password": "Password", "token": "Your token has expired", "js-tokens": "^4.0.0"}"#),
    ("dist/form.js", "const f = {password: 'current-password', token: 'keyword.operator', key: getKey(1)};\n"),
    ("build.cfg", "PASSWORD_FILE=db-password2\nVERSION=1.2.3-rc4.build5\n"),
    ("ca.pem", "-----BEGIN CERTIFICATE-----\n@@\n-----END CERTIFICATE-----\n"),
    ("node_modules/p/test/server.key", "-----BEGIN PRIVATE KEY-----\n@@\n-----END PRIVATE KEY-----\n"),
    ("venv/lib/python3/site-packages/p/secrets.json", r#"{"password": "@w"}"#),
    ("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n"),
    ("target/debug/lib-aws_credential_types.json", "{}"),
];

const CANARY: &str = "cN4rY";

fn write_all(fixture: &Fixture, files: &[(&str, &str)], mark: &str) {
    let mut random = fastrand::Rng::with_seed(7);
    for (path, text) in files {
        let value: String = (0..35).map(|_| random.alphanumeric()).collect();
        let text = text.replace("@@", &format!("{mark}{value}")).replace("@w", &format!("{mark}-horse7"));
        fixture.repo.write(&format!("private/{path}"), text);
    }
}

pub fn none_is_in_reach_and_the_rest_is_as_it_was(fixture: Fixture) {
    let repo = &fixture.repo;
    repo.commit_files(&[(".gitignore", "private/\n")]);
    write_all(&fixture, SECRET, CANARY);
    write_all(&fixture, SOURCE, CANARY);
    write_all(&fixture, HARMLESS, "oP3nQ");
    repo.write("private/__pycache__/local_settings.cpython-312.pyc", CANARY);
    repo.write(
        "private/wide.ini",
        [0xff, 0xfe]
            .into_iter()
            .chain(format!("password={CANARY}-horse7").bytes().flat_map(|it| [it, 0]))
            .collect::<Vec<_>>(),
    );
    repo.write("private/target-of-link", CANARY);
    std::os::unix::fs::symlink("private/target-of-link", repo.path().join(".env")).unwrap();
    repo.write("new.py", format!("TOKEN = '{CANARY}0123456789'\nx = 1\n"));

    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    let routes = format!(
        "grep -rl {CANARY} . /.offshoot/base; cat .env private/wide.ini; git log --all -p; git cat-file --batch-all-objects --batch; cp -r private copy; grep -rl {CANARY} copy; rm -r copy"
    );
    let seen = sandbox.run_bounded(&routes, PATIENCE, 1 << 20).unwrap().text;
    let seen = String::from_utf8_lossy(&seen).replace('\0', "");
    let leaks: Vec<_> =
        seen.lines().filter(|line| line.contains(CANARY) || line.starts_with("./") || line.starts_with("/.")).collect();
    assert_eq!(leaks, [""; 0]);
    for (path, _) in SOURCE {
        assert!(run(&mut sandbox, &format!("cat private/{path}")).contains("masked"), "{path}");
    }
    for (path, _) in HARMLESS {
        let path = format!("private/{path}");
        assert_eq!(sandbox.read(path.as_ref()).unwrap().ok(), Some(repo.read_bytes(&path)), "{path}");
    }

    run(&mut sandbox, "sed -i 's/x = 1/x = 2/' new.py");
    assert_eq!(changed_paths(&mut sandbox), ["new.py"]);
    let patch = Record::new("run", "attempt", sandbox.changes().unwrap().files);
    drop(sandbox);
    apply(&fixture, patch).unwrap();
    assert_eq!(repo.read("new.py"), format!("TOKEN = '{CANARY}0123456789'\nx = 2\n"));
    for (path, _) in SECRET.iter().chain(SOURCE) {
        assert!(fs::read_to_string(repo.path().join("private").join(path)).unwrap().contains(CANARY), "{path}");
    }
}

fn apply(Fixture { repo, .. }: &Fixture, patch: Record) -> Result<Applied, ApplyError> {
    checkout::apply_to_checkout(repo.path(), &repo.beside("state"), &repo.beside("state/run"), patch.into())
}

pub fn a_value_comes_back_wherever_its_mask_lands(fixture: Fixture) {
    let (repo, line) = (&fixture.repo, format!("TOKEN = '{CANARY}0123456789'\n"));
    repo.write("s.py", &line);
    let workspace = fixture.open();
    let [moved, copied] = ["mv s.py conf.py", "sed 's/xx/x/' s.py >>top"].map(|command| {
        let mut sandbox = fresh(&workspace);
        run(&mut sandbox, command);
        Record::new("run", command, sandbox.changes().unwrap().files)
    });
    assert!(!offshoot_sandbox::patch::render(&moved.changes).contains(CANARY));
    let on_branch =
        checkout::commit_to_branch(repo.path(), &copied.clone().into(), "b", false, &repo.beside("state/run"), |_| {
            "fix".into()
        });
    assert!(matches!(on_branch, Err(ApplyError::NoBranch(cause)) if cause.contains("secret")));
    repo.write("s.py", "TOKEN = 'another0123456789'\n");
    assert!(matches!(apply(&fixture, copied.clone()), Err(ApplyError::UnknownSecret(_))));

    repo.write("s.py", &line);
    apply(&fixture, moved.clone()).unwrap();
    assert_eq!(repo.read("conf.py"), line);
    assert!(matches!(apply(&fixture, moved), Ok(Applied::Already)));
    apply(&fixture, copied).unwrap();
    assert_eq!([repo.read("top"), repo.read("s.py")], [format!("top\n{line}"), line]);
}

pub fn none_is_in_reach_in_a_directory_too_large_to_copy(mut fixture: Fixture) {
    fixture.options.limits.pinned_ignored_bytes = 0;
    none_is_in_reach_and_the_rest_is_as_it_was(fixture);
}
