//! The matrix's rows laid out as platforms down and toolchains across.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    identity::{HOST_TOOLCHAIN, Platform, Toolchain},
    matrix::{Matrix, Row},
};

use super::words;
use crate::output::joined;

const MOST_WHOLE_COLUMNS: usize = 4;

pub struct Grid<'a> {
    pub columns: Vec<Column<'a>>,
    pub lines: Vec<Line<'a>>,
}

pub struct Column<'a> {
    /// Absent for a toolchain that no probe has read.
    toolchain: Option<&'a Toolchain>,
    names: BTreeSet<&'a String>,
    rows: BTreeMap<&'a Platform, &'a Row>,
}

pub struct Line<'a> {
    pub platform: &'a Platform,
    /// One for each column.
    pub cells: Vec<Option<&'a Row>>,
}

impl<'a> Grid<'a> {
    pub fn of(matrix: &'a Matrix) -> Self {
        let mut columns: Vec<Column> = Vec::new();
        // Known toolchains go first, so that a platform which one has not reached can join its column.
        let (known, unknown): (Vec<&Row>, Vec<&Row>) =
            matrix.rows.iter().partition(|row| row.toolchain.is_some());
        for row in known.into_iter().chain(unknown) {
            let has_place = |column: &&mut Column| {
                column.takes(row) && !column.rows.contains_key(&row.platform)
            };
            if let Some(column) = columns.iter_mut().find(has_place) {
                column.names.extend(&row.toolchain_names);
                column.rows.insert(&row.platform, row);
            } else {
                columns.push(Column {
                    toolchain: row.toolchain.as_ref(),
                    names: row.toolchain_names.iter().collect(),
                    rows: [(&row.platform, row)].into(),
                });
            }
        }
        columns.sort_by_key(|column| {
            (
                !column.names.iter().any(|name| *name == HOST_TOOLCHAIN),
                column.names.clone(),
            )
        });
        let mut seen = BTreeSet::new();
        let platforms = matrix
            .rows
            .iter()
            .map(|row| &row.platform)
            .filter(|platform| seen.insert(*platform));
        let line = |platform| Line {
            platform,
            cells: columns
                .iter()
                .map(|column| column.rows.get(platform).copied())
                .collect(),
        };
        let lines = platforms.map(line).collect();
        Self { columns, lines }
    }

    /// Whether a page has no room for a whole cell for each toolchain.
    pub fn is_large(&self) -> bool {
        self.columns.len() > MOST_WHOLE_COLUMNS
    }
}

impl Column<'_> {
    fn takes(&self, row: &Row) -> bool {
        match &row.toolchain {
            Some(toolchain) => self.toolchain == Some(toolchain),
            None if row.toolchain_names.is_empty() => {
                self.names.is_empty() && self.toolchain.is_none()
            }
            None => row
                .toolchain_names
                .iter()
                .any(|name| self.names.contains(name)),
        }
    }

    pub fn names(&self) -> String {
        if self.names.is_empty() {
            "No toolchain".to_owned()
        } else {
            joined(&self.names)
        }
    }

    pub fn hip_version(&self) -> &str {
        self.toolchain
            .map_or("not probed", |toolchain| &toolchain.hip_version)
    }

    pub fn versions(&self) -> String {
        self.toolchain
            .map_or_else(|| "not probed".to_owned(), words::toolchain)
    }
}

impl Line<'_> {
    pub fn product(&self) -> Option<&str> {
        self.cells
            .iter()
            .flatten()
            .find_map(|row| row.product.as_deref())
    }

    pub fn name(&self) -> String {
        let gfx = &self.platform.gfx;
        self.product()
            .map_or_else(|| gfx.clone(), |product| format!("{product} ({gfx})"))
    }
}
