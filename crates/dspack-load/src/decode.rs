//! Decodes the audio and the images of one row.

use std::io;

use dspack::{DType, List, Pack, Payload, Value};
use dspack_media::decode::{
    self, AudioDecoder, DecodedAudio, ImageDecoder, Pixels, Segment, Source,
};

use crate::error::{Fault, Step, misfit};
use crate::located::Located;
use crate::order::{Pick, mix};
use crate::plan::{Decoding, Plan, Route};
use crate::queue::Room;
use crate::{Array, AudioOptions, ImageOptions, stays_as_stored};

/// Sets the seeds of crops and flips apart from those of orders. Changing it changes every run.
const SEED_TAG: u64 = u64::from_be_bytes(*b"decoding");
/// A thread does not keep a larger buffer for the next row.
const KEPT_BYTES: usize = 32 << 20;

/// One decoded field of one row, and what was done to it.
pub(crate) enum Piece {
    /// Of the shape `(frames, channels)`.
    Audio(Array, DecodedAudio),
    /// Of the shape `(3, height, width)`.
    Image(Array, decode::ImagePlan),
}

/// What a thread keeps from row to row.
#[derive(Default)]
pub(crate) struct Decoders {
    audio: AudioDecoder,
    image: ImageDecoder,
    samples: Vec<f32>,
    file: Vec<u8>,
}

impl Decoders {
    /// A piece for each of the plan's decoded fields.
    pub(crate) fn row(
        &mut self,
        plan: &Plan,
        pick: Pick,
        epoch: u64,
        room: &Room<'_>,
    ) -> Step<Vec<Piece>> {
        // One seed for all fields, so that an image and its mask are cropped alike.
        let mut seed = mix::key(&[SEED_TAG, plan.order.options().seed, epoch, pick.index as u64]);
        if pick.occurrence > 0 {
            seed = mix::key(&[seed, pick.occurrence]);
        }
        let located = Located::new(&plan.order, pick)?;
        let pieces = plan.decoded.iter().map(|(path, decoding)| {
            let (pack, pick) = located.at(path);
            let value = Route::new(pack, path).value(pick.row).map_err(Fault::from);
            let piece = value.and_then(|it| self.field(it, (pack, pick.row), decoding, seed, room));
            piece.map_err(|fault| fault.blame(pack, pick, path))
        });
        let pieces = pieces.collect();
        if size_of::<f32>() * self.samples.capacity() + self.file.capacity() > KEPT_BYTES {
            (self.samples, self.file) = Default::default();
        }
        pieces
    }

    fn field(
        &mut self,
        value: Value<'_>,
        row: (&Pack, usize),
        decoding: &Decoding,
        seed: u64,
        room: &Room<'_>,
    ) -> Step<Piece> {
        let (options, has_channel_axis) = match decoding {
            Decoding::Audio { options, has_channel_axis } => (options, *has_channel_axis),
            Decoding::Image(options) => return self.image(file(value)?, row, options, seed, room),
        };
        let found = match value.as_list() {
            Some(files) => self.channels(files, options, seed, room)?,
            None => self.audio(file(value)?, options, seed, room)?,
        };
        if found.channels > 1 && !has_channel_axis {
            let channels = found.channels;
            return misfit(format!(
                "it has {channels} channels, where the pack's attributes promise one; set `mono`"
            ));
        }
        let mut array = room.array(DType::F32, vec![found.frames, found.channels as usize])?;
        array.as_bytes_mut().copy_from_slice(bytemuck::cast_slice(&self.samples));
        Ok(Piece::Audio(array, found))
    }

    /// Decodes a file into `self.samples`.
    fn audio(
        &mut self,
        file: Payload<'_>,
        options: &AudioOptions,
        seed: u64,
        room: &Room<'_>,
    ) -> Step<DecodedAudio> {
        let (source, segment) =
            (Stored { file, room }, Segment::from_attributes(file.attributes()));
        self.samples.clear();
        let found = self.audio.decode(&source, segment, options, seed, &mut self.samples);
        room.check()?;
        found.map_err(fault)
    }

    /// The same for a recording whose channels are in several files.
    fn channels(
        &mut self,
        files: List<'_>,
        options: &AudioOptions,
        seed: u64,
        room: &Room<'_>,
    ) -> Step<DecodedAudio> {
        let mut sources = Vec::new();
        for value in files {
            let file = file(value?)?;
            sources.push((Stored { file, room }, Segment::from_attributes(file.attributes())));
        }
        self.samples.clear();
        let found = self.audio.decode_channels(&sources, None, options, seed, &mut self.samples);
        room.check()?;
        found.map_err(fault)
    }

    fn image(
        &mut self,
        file: Payload<'_>,
        row: (&Pack, usize),
        options: &ImageOptions,
        seed: u64,
        room: &Room<'_>,
    ) -> Step<Piece> {
        file.read_into(&mut self.file)?;
        let exif = options.exif && !stays_as_stored(Some(row), file, &self.file);
        let options = &mut options.clone();
        options.exif = exif;
        let size = options.plan(&self.file, seed).map_err(fault)?.output;
        let dtype = image_dtype(options);
        let mut array = room.array(dtype, vec![3, size.height as usize, size.width as usize])?;
        let pixels = match dtype {
            DType::U8 => Pixels::U8(array.as_bytes_mut()),
            _ => Pixels::F32(bytemuck::cast_slice_mut(array.as_bytes_mut())),
        };
        let done = self.image.decode_into(&self.file, options, seed, pixels).map_err(fault)?;
        Ok(Piece::Image(array, done))
    }
}

fn file(value: Value<'_>) -> Step<Payload<'_>> {
    match value {
        Value::Bytes(file) => Ok(file),
        Value::Null => misfit("it is null or absent, so there is nothing to decode"),
        other => misfit(format!("it is {}, and only bytes can be decoded", other.kind())),
    }
}

pub(crate) fn image_dtype(options: &ImageOptions) -> DType {
    if options.normalize.is_some() { DType::F32 } else { DType::U8 }
}

/// A payload, of which the decoder reads the ranges that it needs.
struct Stored<'a> {
    file: Payload<'a>,
    room: &'a Room<'a>,
}

impl Source for Stored<'_> {
    fn size(&self) -> u64 {
        self.file.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.room.check().map_err(|_| io::Error::other("the pass has ended"))?;
        self.file.read_at(offset as usize, buffer).map_err(io::Error::other)
    }
}

fn fault(error: decode::Error) -> Fault {
    match error.into_io().map(io::Error::downcast::<dspack::Error>) {
        Ok(Ok(error)) => error.into(),
        Ok(Err(error)) => Fault::Misfit(error.to_string()),
        Err(error) => Fault::Misfit(match error.hint() {
            Some(hint) => format!("{error}; {hint}"),
            None => error.to_string(),
        }),
    }
}
