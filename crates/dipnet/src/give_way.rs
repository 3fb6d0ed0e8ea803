//! Letting the other tasks that are ready run first.

use std::task::Poll;

/// Goes to the back of the run queue. Unlike tokio's `yield_now`, it does not wait for the next look at the sockets.
pub(crate) fn give_way() -> impl Future<Output = ()> {
    let mut gave_way = false;
    std::future::poll_fn(move |cx| {
        if std::mem::replace(&mut gave_way, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
