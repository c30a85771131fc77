//! The page that lists all remarks, hottest first.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::page;
use super::site::Site;
use super::table::{Facets, Table};

/// The browser shows the first part while it unpacks the others.
const REMARKS_PER_PART: usize = 5000;

#[derive(Serialize)]
struct Data<'a> {
    total: usize,
    listed: usize,
    facets: Facets<'a>,
    /// The page's file, the source's path, and how many remarks it has.
    files: Vec<(&'a str, &'a str, usize)>,
}

pub(super) fn write_remark_list(site: &Site, directory: &Path) -> Result<()> {
    let store = site.report.remarks;
    let mut records: Vec<_> = store.records.iter().collect();
    store.sort_hottest_first(&mut records, |&record| record);
    records.truncate(site.options.max_listed_remarks);

    let part_count = records.len().div_ceil(REMARKS_PER_PART);
    let parts: Vec<_> = (records.par_chunks(REMARKS_PER_PART))
        .map(|records| page::embed_json(&Table::new(site, records), part_count))
        .collect();
    let remarked = site.pages.iter().filter(|page| !page.remarks.is_empty());
    let mut files: Vec<_> = remarked
        .map(|page| (&*page.href, &*page.path, page.remarks.len()))
        .collect();
    files.sort_by_key(|&(_, path, count)| (std::cmp::Reverse(count), path));
    let data = Data {
        total: store.records.len(),
        listed: records.len(),
        facets: Facets::new(site, &records),
        files,
    };
    page::write_page(
        site,
        &directory.join(site.remark_list_name()),
        "remarks",
        data,
        &parts,
    )
}
