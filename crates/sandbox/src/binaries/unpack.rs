//! Taking programs out of a conda package.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, bail};
use ruzstd::decoding::StreamingDecoder;

use super::packages::Package;

/// Writes the package's programs, and nothing else, into `folder`.
pub(super) fn unpack(package: &Package, archive: File, folder: &Path) -> Result<()> {
    let archive = BufReader::new(archive);
    if package.file.ends_with(".tar.bz2") {
        return extract(bzip2::bufread::MultiBzDecoder::new(archive), package.programs, folder);
    }
    // A `.conda` file is an uncompressed zip around two compressed tar files.
    let mut zip = zip::ZipArchive::new(archive)?;
    let payload = zip.by_name(&format!("pkg-{}.tar.zst", package.name()))?;
    extract(StreamingDecoder::new(payload)?, package.programs, folder)
}

fn extract(tar: impl Read, programs: &[&str], folder: &Path) -> Result<()> {
    let mut missing = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        let Some(index) = missing.iter().position(|program| path == Path::new("bin").join(program)) else {
            continue;
        };
        let target = folder.join(missing.swap_remove(index));
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o755).open(target)?;
        io::copy(&mut entry, &mut file)?;
        file.sync_all()?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    bail!("the package has no {}", missing.join(" or "))
}
