use std::path::PathBuf;

use super::Properties;

const PROVIDERS: &str = "config.providers=env, file,dir,vault,classless
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
    config.providers.vault.class=com.acme.FileConfigProvider";

struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        let path = std::env::temp_dir().join(format!("klamm-providers-{}", fastrand::u64(..)));
        std::fs::create_dir_all(path.join("inner")).unwrap();
        let file =
            "\u{feff}id=old\r\nid = 7 \r\nsasl.password=a\\\\b\r\nnested=${env:PATH}\r\npw=hunter2";
        std::fs::write(path.join("file"), file).unwrap();
        std::fs::write(path.join("inner/id"), "\u{feff}8\r\n").unwrap();
        Self(path)
    }

    /// The providers come last, and `@` stands for the folder.
    fn properties(&self, lines: &str) -> Properties {
        let lines = lines.replace('@', self.0.to_str().unwrap());
        Properties::parse(format!("{lines}\n{PROVIDERS}")).unwrap()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

#[test]
fn placeholders_are_resolved_as_java_resolves_them() {
    let folder = Folder::new();
    let allowing = "config.providers.dir.param.allowed.paths=@/inner\n\
        config.providers.env.param.allowlist.pattern=HOME|CARGO_.*";
    for (written, resolved) in [
        ("${env:CARGO_PKG_NAME}-${file:@/file:id}-${dir:@/inner:id}", "klamm-7-8"),
        ("${env::CARGO_PKG_NAME}", "klamm"),
        ("${file:@/file:sasl.password}", r"a\b"),
        ("${file:@/file:nested}", "${env:PATH}"),
    ] {
        let properties = folder.properties(&format!("client.id={written}\n{allowing}"));
        assert_eq!(properties.get("client.id"), Some(resolved));
        assert_eq!((properties.check().ok(), properties.warnings()), (Some(()), vec![]));
    }
}

#[test]
fn a_placeholder_without_a_value_is_an_error_and_no_value() {
    let folder = Folder::new();
    let paths = "config.providers.dir.param.allowed.paths=@/inner";
    for (written, expected) in [
        ("${other:x}", "the provider of ${other:x} is not in config.providers"),
        ("${vault:a:b}", "klamm cannot honour config.providers.vault.class=com.acme."),
        ("${classless:x}", "config.providers.classless.class is not given"),
        ("${env:KLAMM_NO_SUCH_VARIABLE}", "there is no such variable"),
        ("${env:POD:-default}", "no default value"),
        ("${env:PATH}\nconfig.providers.env.param.allowlist.pattern=PAT|X", "does not allow it"),
        ("${env:PATH}\nconfig.providers.env.param.allowlist.pattern=(", "allowlist.pattern: "),
        ("${file:@/none:id}", "cannot read the file"),
        ("${file:@/file:none}", "the file has no such key"),
        ("${file:@/file}", "both a path and a key"),
        ("${dir:@/inner:../file}", "directly in the folder"),
        (&format!("${{dir:@/inner/..:file}}\n{paths}"), "allowed.paths does not allow it"),
    ] {
        let mut properties = folder.properties(&format!("transactional.id=tx-{written}"));
        let error = properties.check().unwrap_err().to_string();
        assert!(
            error.contains("line 1: transactional.id: ") && error.contains(expected),
            "{error}"
        );
        assert_eq!(properties.get("transactional.id"), None);
        properties.set("transactional.id", "later", "-X").check().unwrap();
    }
}

#[test]
fn a_placeholder_in_a_key_that_klamm_does_not_read_stops_nothing() {
    let properties = Folder::new().properties("basic.auth.user.info=${vault:registry:login}");
    properties.check().unwrap();
    assert!(properties.without_effect()[1].contains("no placeholder in klamm's settings needs it"));
}

#[test]
fn what_only_looks_like_a_placeholder_is_kept_with_a_warning() {
    for (key, value) in [("sasl.password", "a${hunter2:x}"), ("transactional.id", "tx-${POD}")] {
        let properties = Properties::parse(format!("{key}={value}")).unwrap();
        properties.check().unwrap();
        assert_eq!(properties.get(key), Some(value));
        let warning = &properties.warnings()[0];
        assert!(
            warning.contains("keeps a ${ as text") && !warning.contains("hunter2"),
            "{warning}"
        );
    }
}

#[test]
fn no_message_holds_a_resolved_secret() {
    let folder = Folder::new();
    for line in [
        "linger.ms=${file:@/file:pw}",
        "security.protocol=${file:@/file:pw}",
        "sasl.password=${hunter2:x}",
        "sasl.jaas.config=M required password='hunter2' username='${file:@/file:none}';",
        "sasl.jaas.config=M required password='${hunter2:x}';",
    ] {
        let properties = folder.properties(line);
        let error = properties.check().unwrap_err();
        let shown = format!("{error:?} {properties:?} {:?}", properties.warnings());
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
