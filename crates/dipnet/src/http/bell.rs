//! What lies between an HTTP/1 connection and the runtime: its waker, and its socket as hyper sees it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::dial::Socket;
use super::mend::Mender;

/// The connection's waker, and the count of its traffic.
#[derive(Default)]
pub(super) struct Bell {
    state: Mutex<BellState>,
    pub received: AtomicU64,
    pub sent: AtomicU64,
}

#[derive(Default)]
struct BellState {
    rung: bool,
    listener: Option<Waker>,
}

impl Bell {
    /// Whether it has rung since it was last answered. If not, `listener` is woken when it does.
    pub fn answer(&self, listener: Option<&Waker>) -> bool {
        let mut state = self.state.lock();
        state.listener = listener.filter(|_| !state.rung).cloned();
        std::mem::take(&mut state.rung)
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let listener = std::mem::replace(&mut *self.state.lock(), BellState { rung: true, listener: None }).listener;
        if let Some(listener) = listener {
            listener.wake();
        }
    }
}

/// Counts a socket's traffic, so that a slow upload or slowly sent headers are not taken for silence.
pub(super) struct Metered {
    pub socket: Socket,
    pub bell: Arc<Bell>,
    pub mender: Option<Mender>,
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let Self { socket, mender, .. } = &mut *self;
        let result = ready!(match mender {
            Some(mender) => mender.poll_read(Pin::new(socket), cx, buffer),
            None => Pin::new(socket).poll_read(cx, buffer),
        });
        self.bell.received.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        // Many servers close TLS without saying so. HTTP's own framing still shows a body that was cut.
        Poll::Ready(
            result.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) }),
        )
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(cx, bytes))?;
        self.bell.sent.fetch_add(written as u64, Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
