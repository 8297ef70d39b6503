//! Whether a new CRD would strand objects that exist.

use evenkeel_model::{Key, Query, World};
use serde_json::Value;

use super::schema::Checker;
use crate::kinds::{CRD, items};

const PAGE: usize = 250;

/// How far the check of one CRD has come. It takes a page of objects at a time.
#[derive(Clone, Default)]
pub struct Cursor {
    version: usize,
    page: String,
}

pub enum Finding {
    Safe,
    Fetching,
    /// There is more to look at.
    Advanced,
    Unknown(String),
    /// An object does not fit, but the new CRD has a webhook to convert it. Upstream trusts that too.
    Excused(String),
    Unsafe(String),
}

/// `occasion` keeps one check from being answered with another's lists.
pub fn check(world: &World, new: &Value, occasion: &str, cursor: &mut Cursor) -> Finding {
    let name = new["metadata"]["name"].as_str().unwrap_or_default();
    let old = match world.poll_document::<Value>(&Key::new(CRD, "", name)) {
        None => return Finding::Fetching,
        Some(Err(why)) => return Finding::Unknown(why.to_string()),
        Some(Ok(None)) => return Finding::Safe,
        Some(Ok(Some(old))) => old,
    };
    let in_new = |version: &Value| items(&new["spec"]["versions"]).iter().find(|it| it["name"] == *version);
    if let Some(lost) = items(&old["status"]["storedVersions"]).iter().find(|it| in_new(it).is_none()) {
        return Finding::Unsafe(format!(
            "the new CRD {name} lacks version {lost}, in which objects may be stored. Migrate them, and take it out \
             of the CRD's status.storedVersions."
        ));
    }
    let served = items(&old["spec"]["versions"]).iter().filter(|it| it["served"] == true);
    let mut changed =
        served.filter_map(|was| in_new(&was["name"]).filter(|it| it["schema"] != was["schema"]));
    let Some(version) = changed.nth(cursor.version) else { return Finding::Safe };

    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (group, plural) = (text(&old["spec"]["group"]), text(&old["spec"]["names"]["plural"]));
    let path =
        format!("/apis/{group}/{}/{plural}?limit={PAGE}&continue={}", text(&version["name"]), cursor.page);
    let list: Value = match world.ask(Query::read(path).as_of(occasion)).map(|it| it.json()) {
        None => return Finding::Fetching,
        Some(Err(why)) => {
            return Finding::Unknown(format!("cannot list {name} to check the new schema: {why}"));
        }
        Some(Ok(list)) => list,
    };
    let mut checker = Checker::default();
    for object in items(&list["items"]) {
        if let Some(fault) = checker.misfit(&version["schema"]["openAPIV3Schema"], object) {
            let place =
                format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
            let is_converted = new["spec"]["conversion"]["strategy"] == "Webhook";
            let finding = if is_converted { Finding::Excused } else { Finding::Unsafe };
            return finding(format!(
                "{} {} does not fit the new schema of {name}: {}. Correct it.",
                text(&object["kind"]),
                place.trim_start_matches('/'),
                fault.trim_start_matches(['.', ' ']),
            ));
        }
    }
    cursor.page = text(&list["metadata"]["continue"]);
    cursor.version += usize::from(cursor.page.is_empty());
    Finding::Advanced
}
