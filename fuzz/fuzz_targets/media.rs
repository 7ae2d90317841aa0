//! The headers of audio files and images, and their decoders.

#![no_main]

use std::io;

use dspack_fuzz::Case;
use dspack_media::decode::{
    AudioDecoder, AudioOptions, ImageDecoder, ImageOptions, Mode, Pixels, RandomResizedCrop,
    Resize, Segment, Size, Source,
};
use dspack_media::{Info, Probe};

libfuzzer_sys::fuzz_target!(init: dspack_fuzz::allow_caught_panics_of_libraries(), |input: &[u8]| {
    if let Some(case) = Case::of(input) {
        run(&case);
    }
});

/// Content tells the format, so the first byte is the seed, and the size of the pieces.
fn run(case: &Case) {
    let (mut file, seed) = (case.file.to_vec(), case.choose(&[1, 2, 7, 27, 255, 1000]));
    reseal_ogg(&mut file);
    reseal_png(&mut file);
    let (info, mut probe) = (dspack_media::probe(&file), Probe::new());
    file.chunks(seed).for_each(|piece| probe.feed(piece));
    assert_eq!(probe.finish(), info);
    match info {
        Some(Info::Image(_)) => image(case, &file, seed as u64),
        Some(Info::Audio(info)) => audio(case, &file, info.is_unseekable, seed as u64),
        _ => audio(case, &file, true, seed as u64),
    }
}

/// A source that is not in memory, as far as the decoder knows.
struct Ranged<'a>(&'a [u8]);

impl Source for Ranged<'_> {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

fn audio(case: &Case, file: &[u8], is_unseekable: bool, seed: u64) {
    let mut options = AudioOptions::default();
    (options.max_samples, options.mono) = (1 << 17, case.has(0));
    options.random_crop = case.has(1).then_some(0.02);
    options.sample_rate = (case.has(2) && case.has(3)).then_some(12_000);
    let part = [(4, "start", 6 * seed as i64), (5, "frames", 300), (6, "channel", 1)];
    let part = part.into_iter().filter(|it| case.has(it.0)).map(|(_, name, value)| (name, value));
    // A pack keeps this from the header. Without it, ranged reads trust the positions in an Ogg.
    let part = part.chain([("unseekable", i64::from(is_unseekable))]);
    let (segment, mut decoder) = (Segment::from_attributes(part), AudioDecoder::default());
    let mut decode = |source: &dyn Source| {
        let mut samples = Vec::new();
        let audio = decoder.decode(source, segment, &options, seed, &mut samples);
        assert_eq!(samples.len(), audio.as_ref().map_or(0, |it| it.frames * it.channels as usize));
        audio.map(|audio| (audio, samples.into_iter().map(f32::to_bits).collect::<Vec<_>>()))
    };
    let (whole, ranged) = (decode(&file), decode(&Ranged(file)));
    // Ranged reads pass over pages that they do not need, damaged or not.
    if !whole.as_ref().is_err_and(|error| error.to_string().contains("a page fails its checksum")) {
        // Neither the kind of source nor what the decoder has kept may change the result.
        assert!(whole.ok() == ranged.ok());
    }
}

fn image(case: &Case, file: &[u8], seed: u64) {
    let mut options = ImageOptions::default();
    (options.max_pixels, options.flip) = (1 << 18, 0.5);
    let modes = [Mode::Rgb, Mode::Rgba, Mode::Grey, Mode::Index];
    options.mode = modes[usize::from(case.has(6)) + 2 * usize::from(case.has(7))];
    if case.has(0) && case.has(1) {
        options.letterbox = Some(Size::new(9, 8));
    } else if case.has(0) {
        options.random_resized_crop = Some(RandomResizedCrop::new(Size::new(9, 8)));
    } else {
        options.resize = case.has(1).then_some(Resize::ShorterSide(11));
        options.center_crop = case.has(2).then_some(Size::new(13, 6));
    }
    let (Ok(plan), mut decoder) = (options.plan(file, seed), ImageDecoder::default()) else {
        return;
    };
    let mut decode = |fill| {
        let mut pixels = vec![fill; plan.samples()];
        let done = decoder.decode_into(file, &options, seed, Pixels::U8(&mut pixels));
        done.ok().map(|done| (done, pixels))
    };
    // Every pixel must be written.
    assert!(decode(0) == decode(255));
}

fn reseal_ogg(mut file: &mut [u8]) {
    while file.starts_with(b"OggS")
        && let Some(lacing) = file.get(26).and_then(|&count| file[27..].get(..count.into()))
        && let len = 27 + lacing.iter().map(|&len| 1 + usize::from(len)).sum::<usize>()
        && let Some(page) = file.split_off_mut(..len)
    {
        page[22..26].fill(0);
        let sum = page
            .iter()
            .fold(0, |sum: u32, &byte| sum << 8 ^ OGG[usize::from((sum >> 24) as u8 ^ byte)]);
        page[22..26].copy_from_slice(&sum.to_le_bytes());
    }
}

static OGG: [u32; 256] = {
    let (mut table, mut step) = ([0; 256], 0);
    while step < 256 * 8 {
        let sum = if step % 8 == 0 { (step as u32 / 8) << 24 } else { table[step / 8] };
        table[step / 8] = (sum << 1) ^ ((sum >> 31) * 0x04c1_1db7);
        step += 1;
    }
    table
};

fn reseal_png(mut file: &mut [u8]) {
    if file.split_off_mut(..8).is_none_or(|magic| !magic.starts_with(b"\x89PNG")) {
        return;
    }
    while let Some(&len) = file.first_chunk()
        && let Some(chunk) = file.split_off_mut(..12 + u32::from_be_bytes(len) as usize)
        && let Some((body, sum)) = chunk[4..].split_last_chunk_mut()
    {
        *sum = crc32fast::hash(body).to_be_bytes();
    }
}
