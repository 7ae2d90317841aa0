//! Small files that once took minutes or gigabytes, or made a decoder panic.

use dspack_media::decode::{AudioDecoder, AudioOptions, DecodedAudio, Error, ErrorKind, Segment};

use crate::common::wav::{chunk, format_at, riff};

fn resample_sphere(channels: u32, frames: usize, mono: bool) -> Result<DecodedAudio, Error> {
    let header = format!(
        "NIST_1A\n   1024\nchannel_count -i {channels}\nsample_rate -i 44101\n\
         sample_n_bytes -i 1\nend_head\n"
    );
    let mut file = format!("{header:1024}").into_bytes();
    file.resize(1024 + channels as usize * frames, 1);
    let mut options = AudioOptions::default();
    (options.sample_rate, options.mono) = (Some(16_000), mono);
    AudioDecoder::default().decode(&file, Segment::default(), &options, 0, &mut Vec::new())
}

#[test]
fn countless_channels_are_not_resampled_one_by_one() {
    assert_eq!(resample_sphere(u32::MAX, 0, false).unwrap().frames, 0);
    assert_eq!(resample_sphere(60_000, 1, false).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(resample_sphere(60_000, 1, true).unwrap().frames, 1);
}

/// Decodes a mono WAV of 32-bit floats at the rate `to`.
fn resample_floats(samples: &[f32], from: u16, to: u32) -> Result<Vec<f32>, Error> {
    let data: Vec<_> = samples.iter().flat_map(|it| it.to_le_bytes()).collect();
    let file = riff(&[format_at(from, 3, 1, 4, 32, &[]), chunk(b"data", &data)]);
    let (mut options, mut out) = (AudioOptions::default(), Vec::new());
    options.sample_rate = Some(to);
    AudioDecoder::default().decode(&file, Segment::default(), &options, 0, &mut out)?;
    Ok(out)
}

#[test]
fn a_sample_that_cannot_be_resampled_is_named() {
    for (sample, name) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "-inf"), (3e38, "3e38")] {
        let samples = [0.0, sample, sample, 0.5];
        let error = resample_floats(&samples, 8000, 16_000).unwrap_err().to_string();
        assert!(error.contains(&format!("a sample of {name} cannot be resampled")), "{error}");
        assert_eq!(resample_floats(&samples, 8000, 8000).unwrap()[1].to_bits(), sample.to_bits());
    }
    // Rates with no common factor have the longest blocks.
    let loudest = resample_floats(&vec![1e20; 100_000], 48_001, 16_000).unwrap();
    assert!(loudest.iter().all(|it| it.is_finite()));
    assert!((loudest[16_000] / 1e20 - 1.0).abs() < 1e-3);
}
