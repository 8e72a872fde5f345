//! A TCP proxy on loopback that adds to every round trip, and takes nothing from the bandwidth.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep_until},
};

pub async fn serve(listener: TcpListener, port: u16, round_trip: Duration) -> std::io::Result<()> {
    loop {
        let (near, far) =
            (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", port)).await?);
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let (near, far) = (near.into_split(), far.into_split());
        // All on the way there, so that the timer is late once and not twice.
        tokio::spawn(carry(near.0, far.1, round_trip));
        tokio::spawn(carry(far.0, near.1, Duration::ZERO));
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut queue) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            let _ = sender.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
    };
    let write = async move {
        while let Some((due, bytes)) = queue.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            if to.write_all(&bytes).await.is_err() {
                return;
            }
        }
    };
    tokio::join!(read, write);
}
