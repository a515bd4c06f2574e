//! MySQL.

use rustix::process::{Signal, geteuid};
use tokio::sync::OnceCell;

use super::sql::Dialect;
use super::{Launch, Options, PASSWORD, Server, SqlDatabase, USER, prepare};
use crate::scratch::write;
use crate::{Tls, Tool, free_address, scratch_dir};

/// Small, and careless of power cuts.
const LEAN: &str = "skip-log-bin\nskip-name-resolve\nmysqlx = OFF\nperformance-schema = OFF\nauto-generate-certs = OFF\n\
                    innodb-buffer-pool-size = 32M\ninnodb-redo-log-capacity = 16M\ninnodb-doublewrite = OFF\n\
                    innodb-flush-method = nosync\ninnodb-flush-log-at-trx-commit = 2\ninnodb-use-native-aio = OFF";

pub struct MySql {
    server: Server,
}

impl MySql {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<MySql> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Self {
        let (dir, address) = (scratch_dir("mysql"), free_address());
        let base = format!(
            "[mysqld]\n{LEAN}\nbind-address = {}\nport = {}\ndatadir = {dir}/data\nsocket = {dir}/socket\ntmpdir = {dir}",
            address.ip(),
            address.port(),
            dir = dir.display(),
        );
        let config = write(&dir, "my.cnf", options.render(&base, "ssl-ca = $CA\nssl-cert = $CERT\nssl-key = $KEY"));
        let mysqld = || {
            let mut command = Tool::Mysql.command("mysqld");
            command.arg(format!("--defaults-file={}", config.display()));
            command.args(geteuid().is_root().then_some("--user=root"));
            command
        };

        let required = match options.tls {
            Tls::Off => "NONE",
            Tls::Server => "SSL",
            Tls::Mutual => "X509",
        };
        let users = [("admin", "NONE"), (USER, required)].map(|(user, required)| {
            format!(
                "CREATE USER {user} IDENTIFIED BY '{PASSWORD}' REQUIRE {required};\n\
                 GRANT ALL ON *.* TO {user} WITH GRANT OPTION;\n"
            )
        });
        let users = write(&dir, "users.sql", users.concat());
        prepare("mysql-setup", mysqld().args(["--initialize-insecure", "--init-file"]).arg(users)).await;

        let ready = "ready for connections";
        Self {
            server: Launch { name: "mysql", command: mysqld(), dir, address, ready, stop: Signal::TERM }.start().await,
        }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// A new, empty database.
    pub async fn database(&self) -> SqlDatabase {
        SqlDatabase::create(Dialect::MySql, self.server.address()).await
    }
}
