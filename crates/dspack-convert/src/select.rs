//! Writes a view as a pack, or as parts, under the rules for a conversion's output.

use std::path::{Path, PathBuf};

use dspack_common::{Error, Progress, Result};
use dspack_remote::{Staging, Upload, is_url};
use dspack_set::{SaveOptions, Saved, View};
use dspack_write::checkpoint::Work;

use crate::io::{FileId, Output, quoted};
use crate::run::packs::{self, Older};
use crate::summary::Summary;

/// The output of `dspack select`. It is checked before the rows are chosen, which may take long.
pub struct Selection {
    output: Output,
    part_size: Option<u64>,
    /// If it is a URL, `output` lies in this folder until it is whole.
    staging: Option<(PathBuf, Staging)>,
}

impl Selection {
    /// Fails if `path` cannot be written, or if that would replace a pack of `source`.
    pub fn new(
        source: &View,
        path: &Path,
        overwrite: bool,
        part_size: Option<u64>,
        progress: &Progress,
    ) -> Result<Self> {
        if part_size == Some(0) {
            return Err(Error::usage("`--part-size` must be above 0"));
        }
        let has_parts = part_size.is_some();
        let mut staging = None;
        if is_url(path) {
            let upload = Upload { overwrite, has_parts, resume: false, progress: progress.clone() };
            let mut members = source.sources().into_iter().flat_map(|set| set.members());
            if members.any(|it| it.path.as_ref().is_some_and(|read| upload.replaces(path, read))) {
                let cause = format!("writing {} would replace an input", quoted(path));
                return Err(Error::usage(cause).with_hint("choose another output"));
            }
            staging = Some((path.into(), Staging::begin(path, &upload)?));
        }
        let local = staging.as_ref().map_or_else(|| path.into(), |(_, staging)| staging.path());
        let output = Output::check_parts(&local, true, has_parts, &[])?;
        let members = source.sides().flat_map(|(set, _)| set.members());
        for path in members.filter_map(|member| member.path.as_ref()) {
            if let Ok(id) = FileId::of(path) {
                output.refuse_as_input(&id, || quoted(path))?;
            }
        }
        if !overwrite {
            output.check_free()?;
        }
        Ok(Self { output, part_size, staging })
    }

    /// The folder that it lies in.
    pub fn folder(&self) -> &Path {
        self.output.folder()
    }

    /// Parts get their names only once all are whole.
    pub fn write(&self, view: &View, options: &SaveOptions) -> Result<Summary> {
        let saved = self.save(view, options);
        let saved = saved
            .map_err(|it| it.name_origins(|origin| format!("chosen row {}", origin.position)))?;
        let reports = || saved.iter().map(|it| &it.report);
        let mut warnings = packs::warnings_of(reports());
        warnings.extend(saved.iter().any(|it| it.has_lost_hints).then(|| packs::LOST_HINTS.into()));
        let mut summary = Summary {
            rows: reports().map(|report| report.rows).sum(),
            bytes_written: reports().map(|report| report.bytes).sum(),
            parts: (0..saved.len() as u64).map(|number| self.output.part(number)).collect(),
            key: saved.first().map_or_else(Vec::new, |it| it.key.clone()),
            warnings,
            ..Summary::default()
        };
        if let Some((url, staging)) = &self.staging {
            staging.finish()?;
            summary.move_beside(url);
        }
        Ok(summary)
    }

    fn save(&self, view: &View, options: &SaveOptions) -> Result<Vec<Saved>> {
        let progress = &options.writer.progress;
        let set = view.set(0);
        progress.set_total((set.file_size() as f64 * view.len() as f64 / set.len() as f64) as u64);
        let report = |bytes| {
            progress.add_done(bytes as u64);
            progress.add_bytes(bytes);
        };
        let Some(part_size) = self.part_size else {
            return Ok(vec![view.save_reporting(self.output.path(), options, report)?]);
        };
        let work = Work::open(
            self.output.path(),
            options.writer.overwrite,
            false,
            &options.writer.progress,
        )?;
        let (mut series, saved) = view.save_parts(work, part_size, options, report)?;
        let older = Older::new(&self.output, &series.work_folder());
        if options.writer.overwrite {
            older.replace(&mut series, false)?;
        } else {
            series.publish(|number| self.output.part(number))?;
            older.discard()?;
        }
        series.close();
        Ok(saved)
    }
}
