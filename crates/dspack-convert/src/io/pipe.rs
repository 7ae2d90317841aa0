//! Reading a pipe in a way that can be cancelled.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use dspack_common::{Error, Progress};

const BLOCK_BYTES: usize = 64 << 10;
const BLOCKS_AHEAD: usize = 16;
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

type Block = io::Result<Vec<u8>>;

/// Standard input or a named pipe. Opening or reading one can block for ever, so a thread does it
/// and is abandoned on cancellation.
pub(super) struct Pipe {
    path: PathBuf,
    progress: Progress,
    blocks: Option<Receiver<Block>>,
    block: Cursor<Vec<u8>>,
}

impl Pipe {
    pub fn new(path: &Path, progress: &Progress) -> Self {
        let (path, progress) = (path.into(), progress.clone());
        Self { path, progress, blocks: None, block: Cursor::default() }
    }

    /// An empty block is the end.
    fn next_block(&mut self) -> Block {
        let blocks = match self.blocks.take() {
            Some(blocks) => blocks,
            None => start(self.path.clone())?,
        };
        let blocks = self.blocks.insert(blocks);
        loop {
            self.progress.check().map_err(Error::from)?;
            match blocks.recv_timeout(CANCEL_CHECK_INTERVAL) {
                Ok(block) => return block,
                Err(RecvTimeoutError::Disconnected) => return Ok(Vec::new()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.block = Cursor::new(self.next_block()?);
        }
        self.block.read(buffer)
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn start(path: PathBuf) -> io::Result<Receiver<Block>> {
    let (sender, receiver) = sync_channel(BLOCKS_AHEAD);
    std::thread::Builder::new().name("dspack-pipe".into()).spawn(move || {
        if let Err(error) = pump(&path, &sender) {
            let _ = sender.send(Err(error));
        }
    })?;
    Ok(receiver)
}

fn pump(path: &Path, sender: &SyncSender<Block>) -> io::Result<()> {
    let mut pipe: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    loop {
        let mut block = Vec::with_capacity(BLOCK_BYTES);
        let len = pipe.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)?;
        // A terminal would go on after its end of file, so a short block is the last.
        if sender.send(Ok(block)).is_err() || len < BLOCK_BYTES {
            return Ok(());
        }
    }
}
