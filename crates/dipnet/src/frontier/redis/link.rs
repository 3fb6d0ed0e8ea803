//! Talking to Redis: connections, scripts, and waiting out a restart.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{Client, Cmd, Connection, ErrorKind, FromRedisValue, InfoDict, IntoConnectionInfo};
use redis::{RedisError, RedisResult, TlsCertificates};

use crate::frontier::Caller;
use crate::{Error, Settings};

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const TRY_EVERY: Duration = Duration::from_millis(100);
/// A worker that is just starting waits only this long, since its address may be wrong.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// After an outage, the other workers get this long to be heard again.
const SETTLING: Duration = Duration::from_secs(5);

pub(super) struct Script {
    source: &'static str,
    hash: LazyLock<String>,
}

macro_rules! scripts {
    ($($name:ident $file:literal),*) => {$(
        pub(super) static $name: Script = {
            const SOURCE: &str = concat!(include_str!("lua/common.lua"), include_str!($file));
            Script { source: SOURCE, hash: LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned()) }
        };
    )*};
}
scripts!(LOOK "lua/look.lua", JOIN "lua/join.lua", LEASE "lua/lease.lua", COMMIT "lua/commit.lua", SMALL "lua/small.lua");

/// A call of a script, whose arguments `common.lua` reads back in the same order.
pub(super) struct Args {
    script: &'static Script,
    command: Cmd,
}

impl Args {
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.command.arg(bytes.as_ref());
        self
    }

    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.bytes(itoa::Buffer::new().format(number))
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.number(u8::from(flag))
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        let items: Vec<_> = items.into_iter().collect();
        items.iter().fold(self.number(items.len()), Self::bytes)
    }

    /// Lists, each after its name.
    pub fn groups(&mut self, groups: std::collections::BTreeMap<impl AsRef<[u8]>, Vec<impl AsRef<[u8]>>>) -> &mut Self {
        groups.iter().fold(self.number(groups.len()), |args, (name, items)| args.bytes(name).list(items))
    }
}

/// One worker's line to its queue. Any thread may use it.
pub(super) struct Link {
    client: Client,
    /// The address, without user and password.
    pub address: String,
    /// The queue's first key, and the start of all its others.
    pub root: String,
    /// Random, so that no Redis that has lost writes can give it out twice.
    pub name: String,
    pub caller: OnceLock<Arc<dyn Caller>>,
    patience: Duration,
    spare: Mutex<Vec<Connection>>,
    /// Until then, silent workers may only be silent because Redis was.
    unsettled_until: Mutex<Instant>,
    is_down: AtomicBool,
    fenced: AtomicBool,
}

impl Link {
    pub fn new(url: &str, settings: &Settings) -> Result<Self, Error> {
        let wrong = |why: &str| {
            Error::Usage(format!(
                "--queue {why}. It looks like redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS; \
                 in a password, write / ? # and % as %2F %3F %23 and %25"
            ))
        };
        let parsed = redis::parse_redis_url(url.trim()).filter(|url| url.fragment().is_none());
        let parsed = parsed.filter(|url| !url.query().is_some_and(|query| query.contains('@')));
        let parsed = parsed.ok_or_else(|| wrong("is no Redis URL"))?;
        let name = parsed.query_pairs().find(|(key, _)| key == "name").map_or("default".into(), |(_, name)| name);
        let root = format!("dipnet:{{{}}}", url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>());
        let info = parsed.into_connection_info().map_err(|_| wrong("has a wrong host, database or option"))?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let address = info.addr().to_string();
        crate::http::choose_crypto();
        let client =
            match settings.cacert.as_ref().filter(|_| matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. })) {
                Some(path) => {
                    let root_cert = Some(std::fs::read(path).map_err(|cause| Error::file("read", path, &cause))?);
                    Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
                }
                None => Client::open(info),
            };
        Ok(Self {
            client: client.map_err(|cause| Error::Usage(format!("cannot use --queue: {cause}")))?,
            address,
            root,
            name: format!(
                "{:016x}",
                fastrand::u64(..) ^ crate::frontier::now_ms() as u64 ^ u64::from(std::process::id()) << 40
            ),
            caller: OnceLock::new(),
            patience: settings.max_wait(),
            spare: Mutex::default(),
            unsettled_until: Mutex::new(Instant::now()),
            is_down: AtomicBool::new(false),
            fenced: AtomicBool::new(false),
        })
    }

    /// Refuses a Redis that is unfit, and gives a warning for one that may forget. INFO works where CONFIG is disabled.
    pub fn inspect(&self) -> Result<Option<String>, Error> {
        let (info, address) = (self.query::<InfoDict>(&redis::cmd("INFO"))?, &self.address);
        let fact = |name| info.get::<String>(name).unwrap_or_default();
        let uptime = Duration::from_secs(info.get("uptime_in_seconds").unwrap_or(0));
        *self.unsettled_until.lock() = Instant::now() + SETTLING.saturating_sub(uptime);
        let (version, policy) = (fact("redis_version"), fact("maxmemory_policy"));
        let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
        if !numbers.is_empty() && numbers < vec![6, 2] {
            return Err(Error::Usage(format!("Redis at {address} is version {version}; --queue needs 6.2 or later")));
        }
        // The `volatile` policies evict only keys that expire, and no state does.
        if policy.starts_with("allkeys") {
            return Err(Error::Usage(format!(
                "Redis at {address} may evict keys (maxmemory-policy {policy}), which would lose requests and rows \
                 in silence. Set `maxmemory-policy noeviction`"
            )));
        }
        Ok((fact("aof_enabled") == "0").then(|| {
            format!(
                "Redis at {address} does not persist each write, so its restart can lose the pass. Set `appendonly yes`"
            )
        }))
    }

    pub fn script(&self, script: &'static Script) -> Args {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&*script.hash).arg(1).arg(&self.root).arg(&self.name);
        Args { script, command }
    }

    /// A call of one operation of `small.lua`.
    pub fn small(&self, operation: &str) -> Args {
        let mut args = self.script(&SMALL);
        args.bytes(operation);
        args
    }

    /// Runs a script, as often as it takes to get its answer.
    pub fn run<T: FromRedisValue>(&self, args: &Args) -> Result<T, Error> {
        self.insist(&|connection| evaluate(connection, args))
    }

    /// Runs a script if Redis answers now.
    pub fn run_once(&self, args: &Args) -> Result<(), Error> {
        self.attempt(&|connection| evaluate(connection, args), ANSWER_WITHIN).map_err(|cause| self.error(&cause))
    }

    pub fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.insist(&|connection| command.query(connection))
    }

    pub fn is_fenced(&self) -> bool {
        self.fenced.load(SeqCst)
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(SeqCst)
    }

    /// Whether a worker's silence is its own.
    pub fn is_settled(&self) -> bool {
        *self.unsettled_until.lock() <= Instant::now()
    }

    pub fn unsettle(&self) {
        *self.unsettled_until.lock() = Instant::now() + SETTLING;
    }

    pub fn stopping(&self) -> bool {
        self.caller.get().is_some_and(|caller| caller.stopping())
    }

    fn insist<T>(&self, work: &dyn Fn(&mut Connection) -> RedisResult<T>) -> Result<T, Error> {
        let (began, mut within) = (Instant::now(), ANSWER_WITHIN);
        let patience = if self.caller.get().is_some() { self.patience } else { FIRST_PATIENCE };
        loop {
            let cause = match self.attempt(work, within) {
                Ok(answer) => return Ok(answer),
                Err(cause) => cause,
            };
            if !is_passing(&cause) || self.stopping() || began.elapsed() > patience {
                return Err(self.error(&cause));
            }
            if cause.is_timeout() {
                // The command may simply be a long one.
                within *= 2;
            }
            if began.elapsed() > 3 * TRY_EVERY
                && !self.is_down.swap(true, SeqCst)
                && let Some(caller) = self.caller.get()
            {
                caller.warn(format!("Redis at {} does not answer ({cause}); waiting for it", self.address));
            }
            std::thread::sleep(TRY_EVERY);
        }
    }

    fn attempt<T>(&self, work: &dyn Fn(&mut Connection) -> RedisResult<T>, within: Duration) -> RedisResult<T> {
        let (began, spare) = (Instant::now(), self.spare.lock().pop());
        let done = spare.map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
            if within != ANSWER_WITHIN {
                connection.set_read_timeout(Some(within))?;
            }
            let answer = work(&mut connection)?;
            // A connection that failed may still owe an answer, so only one that did not is used again.
            self.spare.lock().extend((within == ANSWER_WITHIN).then_some(connection));
            Ok(answer)
        });
        match &done {
            Ok(_) if !self.is_down.swap(false, SeqCst) && began.elapsed() < CONNECT_WITHIN => {}
            Err(cause) if !is_passing(cause) => {}
            Ok(_) => self.unsettle(),
            Err(_) => {
                self.spare.lock().clear();
                self.unsettle();
            }
        }
        done
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(CONNECT_WITHIN)?;
        connection.set_read_timeout(Some(ANSWER_WITHIN))?;
        connection.set_write_timeout(Some(ANSWER_WITHIN))?;
        Ok(connection)
    }

    fn error(&self, cause: &RedisError) -> Error {
        let address = &self.address;
        match cause.code() {
            Some("FENCED") => {
                self.fenced.store(true, SeqCst);
                Error::Halted(
                    "this worker was out of touch for too long, and others have taken over its requests".into(),
                )
            }
            code if matches!(code, Some("NOAUTH" | "WRONGPASS")) || cause.kind() == ErrorKind::AuthenticationFailed => {
                Error::Usage(format!("Redis at {address} wants another password: --queue redis://:PASSWORD@{address}"))
            }
            _ if cause.to_string().contains("maxmemory") => Error::Halted(format!(
                "Redis at {address} is out of memory. Raise its maxmemory, and the same command goes on with the pass"
            )),
            _ if is_passing(cause) => Error::Halted(format!(
                "cannot reach Redis at {address}: {cause}. Check that it runs, and whether it needs TLS (rediss://)"
            )),
            _ => Error::Halted(format!("Redis at {address} refused a command: {cause}")),
        }
    }
}

fn evaluate<T: FromRedisValue>(connection: &mut Connection, args: &Args) -> RedisResult<T> {
    match args.command.query(connection) {
        Err(cause) if cause.code() == Some("NOSCRIPT") => {
            redis::cmd("SCRIPT").arg("LOAD").arg(args.script.source).exec(connection)?;
            args.command.query(connection)
        }
        answer => answer,
    }
}

/// Redis is restarting, loading its data, busy, or being replaced by a replica.
fn is_passing(cause: &RedisError) -> bool {
    cause.is_io_error()
        || cause.is_connection_dropped()
        || matches!(cause.code(), Some("LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "TRYAGAIN" | "NOSCRIPT"))
}
