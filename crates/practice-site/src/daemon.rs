//! Other people's servers, started for a test on a free loopback port.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use socket2::Socket;

const PATIENCE: Duration = Duration::from_secs(60);

/// A running server, which is killed when dropped. Its functions panic if the program is missing or does not start.
pub struct Daemon {
    command: Command,
    child: Child,
    address: SocketAddr,
    /// Bound but not listening, so that no other test is given the port while the server is down. Only Linux lets
    /// the server bind it meanwhile.
    _reservation: Option<Socket>,
}

impl Daemon {
    /// `redis-server`, persisting in `folder`. In `options`, `{port}` stands for its port.
    pub fn redis(folder: &Path, options: &str) -> Self {
        Self::start("redis-server", folder, &format!("--bind 127.0.0.1 --port {{port}} --appendonly yes {options}"))
    }

    /// moto's S3 server, with one empty bucket.
    pub fn s3(folder: &Path, bucket: &str) -> Self {
        let server = Self::start("moto_server", folder, "--host 127.0.0.1 --port {port}");
        server.http("PUT", &format!("/{bucket}"), "");
        server
    }

    fn start(program: &str, folder: &Path, options: &str) -> Self {
        let socket = crate::bind(0).expect("a free loopback port");
        let address = socket.local_addr().ok().and_then(|address| address.as_socket()).expect("a bound address");
        let reservation = cfg!(target_os = "linux").then_some(socket);
        let mut command = Command::new(program);
        command.args(options.replace("{port}", &address.port().to_string()).split_whitespace());
        command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
        Self { child: spawn(&mut command, address), command, address, _reservation: reservation }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Kills it, runs `meanwhile`, and starts it again.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.kill();
        meanwhile();
        self.child = spawn(&mut self.command, self.address);
    }

    /// Sends Redis one command, and gives the first line of its answer, such as `:3`.
    pub fn ask(&self, command: &str) -> String {
        let answer = TcpStream::connect(self.address).and_then(|stream| exchange(stream, command));
        answer.unwrap_or_else(|cause| panic!("{command}: {cause}"))
    }

    /// Makes one HTTP request that must succeed, and gives the reply's body.
    pub fn http(&self, method: &str, target: &str, body: &str) -> Vec<u8> {
        let head = "Content-Type: application/octet-stream\r\nAuthorization: AWS4-HMAC-SHA256 Credential=test/0/us-east-1/s3/aws4_request";
        let (mut reply, length, host) = (Vec::new(), body.len(), self.address);
        let asked = TcpStream::connect(host).and_then(|mut stream| {
            write!(
                stream,
                "{method} {target} HTTP/1.0\r\nHost: {host}\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}"
            )?;
            stream.read_to_end(&mut reply)
        });
        assert!(asked.is_ok() && reply.get(9) == Some(&b'2'), "{method} {target}: {}", String::from_utf8_lossy(&reply));
        reply.split_off(reply.windows(4).position(|window| window == b"\r\n\r\n").map_or(0, |end| end + 4))
    }

    fn kill(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(command: &mut Command, address: SocketAddr) -> Child {
    let began = Instant::now();
    let mut child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}; scripts/setup installs it"));
    while !is_ready(address) {
        if began.elapsed() > PATIENCE || !matches!(child.try_wait(), Ok(None)) {
            let _already_gone = child.kill().and_then(|()| child.wait());
            panic!("{command:?} did not start");
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

/// A port opens before its server has started or loaded its data. One that speaks TLS or HTTP shows that it is there
/// by refusing the line.
fn is_ready(address: SocketAddr) -> bool {
    TcpStream::connect(address)
        .is_ok_and(|stream| !exchange(stream, "PING").is_ok_and(|answer| answer.starts_with("-LOADING")))
}

fn exchange(mut stream: TcpStream, line: &str) -> io::Result<String> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{line}\r\n\r\n").as_bytes())?;
    BufReader::new(stream).lines().next().unwrap_or_else(|| Ok(String::new()))
}
