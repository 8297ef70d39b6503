//! A file-based catalog on this machine.

use std::io;
use std::path::Path;

use evenkeel_olm_catalog::{Catalog, from_files};

use crate::MAX_CATALOG_BYTES;

/// Also ends a circle of links.
const MAX_DEPTH: usize = 16;

pub fn read_folder(root: &Path) -> Result<Catalog, String> {
    let (mut files, mut room) = (Vec::new(), MAX_CATALOG_BYTES);
    gather(root, Path::new(""), &mut files, &mut room).map_err(|error| error.to_string())?;
    files.sort();
    let catalog = from_files(files.iter().map(|(name, bytes)| (&**name, &bytes[..])))?;
    if catalog.packages.is_empty() { Err("it holds no file-based catalog".to_owned()) } else { Ok(catalog) }
}

fn gather(root: &Path, folder: &Path, files: &mut Vec<(String, Vec<u8>)>, room: &mut u64) -> io::Result<()> {
    if folder.components().count() > MAX_DEPTH {
        return Err(io::Error::other(format!("its folders are more than {MAX_DEPTH} deep")));
    }
    for entry in root.join(folder).read_dir()? {
        let entry = entry?;
        let (path, name) = (entry.path(), folder.join(entry.file_name()));
        if path.is_dir() {
            gather(root, &name, files, room)?;
        } else if path.is_file() && evenkeel_manifests::is_manifest(&name.to_string_lossy()) {
            let too_large = || io::Error::other(evenkeel_web::too_large("the catalog", MAX_CATALOG_BYTES));
            *room = room.checked_sub(path.metadata()?.len()).ok_or_else(too_large)?;
            files.push((name.to_string_lossy().into_owned(), std::fs::read(path)?));
        }
    }
    Ok(())
}
