//! `--reproduce`: a tar archive from which the link can be made again, on any machine. See [`crate::base::replay`].

use super::dependency_file::files_read;
use crate::base::output::{cannot_write, folder_of};
use crate::base::replay;
use crate::input::Stamp;
use crate::input::locate::Inputs;
use crate::options::{Options, VERSION};
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Error, Result};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tar::{Builder, EntryType, Header};

pub fn write(options: &Options, inputs: &Inputs) -> Result<()> {
    let Some(path) = &options.reproduce else { return Ok(()) };
    if options.is_replay {
        return Err(Error::new("--reproduce and --replay cannot be used together"));
    }
    inputs.check_against(path)?;
    pack(options, inputs, path).map_err(|cause| cannot_write(path, cause))
}

fn pack(options: &Options, inputs: &Inputs, destination: &Path) -> io::Result<()> {
    let (top, working_folder) =
        (Path::new(destination.file_stem().unwrap_or_default()), std::env::current_dir()?);
    let mut archive = Builder::new(BufWriter::new(File::create(destination)?));
    let header = |kind, size| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(size);
        header
    };
    let texts = [
        ("response.txt", response(options, inputs, &working_folder)),
        ("version.txt", format!("{VERSION}\n").into()),
    ];
    for (name, text) in texts {
        archive.append_data(&mut header(EntryType::Regular, text.len() as u64), top.join(name), &text[..])?;
    }
    let (mut places, mut firsts) = (HashSet::default(), HashMap::default());
    for path in files_read(options, inputs) {
        let place = top.join(replay::packed(&working_folder, path));
        if !places.insert(place.clone()) {
            continue;
        }
        let file = File::open(path)?;
        let stamp = Stamp::new(&file.metadata()?);
        // The link takes two names of one file for one input, so they have to stay one file.
        match firsts.entry(stamp.identity()).or_insert_with(|| place.clone()) {
            first if *first != place => {
                archive.append_link(&mut header(EntryType::Link, 0), &place, first)?
            }
            _ => archive.append_data(
                &mut header(EntryType::Regular, stamp.size),
                &place,
                file.take(stamp.size),
            )?,
        }
    }
    archive.into_inner()?.flush()
}

/// The command line, with what the environment has added to it, and with all outputs in the current folder.
fn response(options: &Options, inputs: &Inputs, working_folder: &Path) -> Vec<u8> {
    let joined =
        |option: &str, value: &Path| OsString::from_iter([option.as_ref(), "=".as_ref(), value.as_os_str()]);
    let mut arguments = vec![joined("--replay", working_folder)];
    arguments.extend_from_slice(&options.arguments);
    arguments.push("--reproduce=".into());
    let reports = &options.reports;
    for (option, path) in [
        ("--output", Some(options.output_path())),
        ("-Map", options.map_path().as_deref()),
        ("--why-extract", reports.why_extract.as_deref()),
        ("--dependency-file", reports.dependency_file.as_deref()),
        ("--out-implib", options.out_implib.as_deref()),
    ] {
        arguments.extend(path.and_then(Path::file_name).map(|name| joined(option, name.as_ref())));
    }
    let run_path = options.settings.rpaths.iter().filter(|_| options.inherits_run_path);
    arguments.extend(run_path.map(|folders| joined("-rpath", folders.as_ref())));
    // The machine's own configuration may have found these.
    let dependencies =
        inputs.files.iter().filter(|file| file.state.indirect || file.state.lends_dependencies);
    arguments.extend(dependencies.map(|file| joined("-rpath-link", folder_of(&file.path))));

    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}
