//! Noticing that a file has come or gone in the kubelet's folder.

use std::{io, path::Path, time::Duration};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};

const POLL: Duration = Duration::from_millis(500);

/// It polls on a node that has run out of inotify instances, as crowded ones do.
pub struct FolderWatch(Option<Receiver>);

impl FolderWatch {
    pub fn new(folder: &Path) -> Self {
        let watch = || -> io::Result<_> {
            let instance = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let events =
                WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
            inotify::add_watch(&instance, folder, events)?;
            // It reads like a pipe, and which event it was does not matter.
            Receiver::from_owned_fd_unchecked(instance)
        };
        Self(watch().ok())
    }

    /// Returns when something may have changed.
    pub async fn changed(&mut self) {
        if let Some(events) = &mut self.0
            && events.read(&mut [0; 1024]).await.is_ok()
        {
            return;
        }
        tokio::time::sleep(POLL).await;
    }
}
