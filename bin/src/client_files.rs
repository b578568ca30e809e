//! Ready properties files for a sandbox with security.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use klamm_fixtures::{Listener, Mechanism, Security, User};

use crate::failure::Result;

/// The files that were written. They go when this is dropped, as their ports do.
pub(crate) struct ClientFiles(Vec<PathBuf>);

impl ClientFiles {
    /// `NAME.properties` for Java and `NAME.conf` for librdkafka. No file is overwritten.
    pub(crate) fn write(security: &Security, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let mut files = Self(Vec::new());
        for listener in [Listener::Ssl, Listener::MutualTls] {
            files.write_both(
                security,
                &folder.join(listener.name().to_lowercase()),
                listener,
                None,
            )?;
        }
        for listener in [Listener::SaslPlaintext, Listener::SaslSsl] {
            for &mechanism in Mechanism::ALL {
                let name = format!("{}-{}", listener.name(), mechanism.name()).to_lowercase();
                files.write_both(security, &folder.join(name), listener, Some(mechanism))?;
            }
        }
        Ok(files)
    }

    fn write_both(
        &mut self,
        security: &Security,
        stem: &Path,
        listener: Listener,
        mechanism: Option<Mechanism>,
    ) -> Result {
        let java = security.client_properties(
            listener,
            mechanism.unwrap_or(Mechanism::Plain),
            User::ADMIN,
        );
        let librdkafka = for_librdkafka(security, listener, mechanism);
        for (extension, text) in [("properties", java), ("conf", librdkafka)] {
            let path = stem.with_extension(extension);
            let problem = format!("cannot write {}", path.display());
            let mut file = File::create_new(&path).context(problem.clone())?;
            self.0.push(path);
            file.write_all(text.as_bytes()).context(problem)?;
        }
        Ok(())
    }
}

impl Drop for ClientFiles {
    fn drop(&mut self) {
        for path in &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

fn for_librdkafka(security: &Security, listener: Listener, mechanism: Option<Mechanism>) -> String {
    let (user, password) = (User::ADMIN.name(), User::ADMIN.password());
    let mut lines = vec![
        format!("bootstrap.servers={}", security.bootstrap(listener)),
        format!("security.protocol={}", listener.protocol()),
    ];
    if listener.protocol().ends_with("SSL") {
        lines.push(format!("ssl.ca.location={}", security.ca_certificate().display()));
    }
    if listener == Listener::MutualTls {
        lines.push(format!("ssl.certificate.location={}", security.client_certificate().display()));
        lines.push(format!("ssl.key.location={}", security.client_key().display()));
    }
    if let Some(mechanism) = mechanism {
        lines.push(format!("sasl.mechanisms={}", mechanism.name()));
        lines.push(match mechanism {
            Mechanism::OAuthBearer => format!(
                "enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal={user}"
            ),
            _ => format!("sasl.username={user}\nsasl.password={password}"),
        });
    }
    lines.join("\n") + "\n"
}
