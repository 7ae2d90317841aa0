//! Builds WAV files from their chunks.

pub fn chunk(id: &[u8; 4], body: &[u8]) -> Vec<u8> {
    sized(id, body.len() as u32, &[body, &[0][..body.len() % 2]].concat())
}

pub fn sized(id: &[u8; 4], size: u32, body: &[u8]) -> Vec<u8> {
    [id, &size.to_le_bytes(), body].concat()
}

pub fn riff(chunks: &[Vec<u8>]) -> Vec<u8> {
    chunk(b"RIFF", &[&b"WAVE"[..], &chunks.concat()].concat())
}

/// A `fmt ` chunk.
pub fn format_at(
    rate: u16,
    encoding: u16,
    channels: u16,
    block_len: u16,
    bits: u16,
    extra: &[u16],
) -> Vec<u8> {
    let fields = [&[encoding, channels, rate, 0, 0, 0, block_len, bits], extra].concat();
    chunk(b"fmt ", &fields.into_iter().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
}
