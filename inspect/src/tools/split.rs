//! Finds each tool's output in a text that may hold several, among prompts and other programs' lines.

use serde_json::{Deserializer, Value};

use super::{
    amd_smi,
    error::{MAX_BYTES, MAX_DEVICES, MAX_ITEMS, MAX_READINGS, ParseError},
    fields::normal_form,
    hipcc, json,
    reading::Reading,
    rocm_smi, rocminfo,
    tool::Tool,
};

/// Every tool's output in `text`, in order.
pub fn parse(text: &str) -> Result<Vec<Reading>, ParseError> {
    if text.len() > MAX_BYTES {
        return Err(ParseError::TooLarge);
    }
    let text = anstream::adapter::strip_str(text)
        .to_string()
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let text = text.replace('\u{a0}', " ");
    if text.trim().is_empty() {
        return Err(ParseError::Empty);
    } else if text.matches(['\n', ',', '{', '[']).count() > MAX_ITEMS {
        return Err(ParseError::TooManyItems);
    }
    let mut splitter = Splitter::default();
    let mut rest = text.as_str();
    let mut line_number = 1;
    while !rest.is_empty() {
        let used = if json::starts(rest) {
            splitter.json(rest, line_number)?
        } else {
            splitter.line(rest.split_inclusive('\n').next().unwrap_or(rest))?
        };
        line_number += rest[..used].matches('\n').count();
        rest = &rest[used..];
    }
    splitter.close()?;
    let mut readings = splitter.readings;
    // A summary table is of no use, and does no harm beside output that lists the GPUs.
    if let Some(table) = splitter.summary_table
        && readings.iter().all(|reading| reading.devices.is_empty())
    {
        return Err(table);
    }
    readings.extend(hipcc::version_file(&text));
    if readings.is_empty() {
        // A number alone says little, so it counts only as a whole file or below the command that printed it.
        readings.extend(hipcc::bare_version(text.trim()));
    }
    if readings.is_empty() {
        Err(ParseError::Unknown)
    } else {
        Ok(readings)
    }
}

#[derive(Default)]
struct Splitter<'a> {
    readings: Vec<Reading>,
    /// The tool whose text is being collected, and its lines so far.
    open: Option<(Tool, Vec<&'a str>)>,
    /// The last line that belonged to no tool: often the prompt, with the command.
    previous: String,
    /// Whether that line looked like one of a GPU's in amd-smi's text.
    follows_stray_field: bool,
    /// The number of the first GPU in the amd-smi text that is open.
    first_gpu: Option<u32>,
    summary_table: Option<ParseError>,
}

impl<'a> Splitter<'a> {
    /// Takes the JSON document at the start of `rest`, and returns its length.
    fn json(&mut self, rest: &str, line: usize) -> Result<usize, ParseError> {
        self.close()?;
        let mut documents = Deserializer::from_str(rest).into_iter::<Value>();
        let document = documents.next().ok_or(ParseError::Unknown)?;
        let document = document.map_err(|error| ParseError::BadJson {
            line,
            cause: error.to_string(),
        })?;
        if let Some(reading) = json::reading(&document) {
            self.push(reading)?;
        }
        Ok(documents.byte_offset())
    }

    /// Takes one line, and returns its length.
    fn line(&mut self, line: &'a str) -> Result<usize, ParseError> {
        let normal = normal_form(line);
        if normal.is_empty() {
            return Ok(line.len());
        }
        if let Some(tool) = starting_tool(&normal).filter(|&tool| !self.continues(tool, &normal)) {
            self.close()?;
            self.first_gpu = amd_smi::gpu_number(&normal);
            if self.first_gpu > Some(0) && self.follows_stray_field {
                return Err(headless(Tool::AmdSmi));
            }
            self.open = Some((tool, Vec::new()));
        } else if normal.starts_with("| amd-smi ") {
            self.close()?;
            self.summary_table = Some(ParseError::SummaryTable {
                tool: Tool::AmdSmi,
                instead: "amd-smi static",
            });
        } else if let Some(reading) = self.single_line(line.trim(), &normal)? {
            self.close()?;
            self.push(reading)?;
        }
        self.follows_stray_field = self.open.is_none() && amd_smi::is_field(line);
        if let Some((_, lines)) = &mut self.open {
            lines.push(line.trim());
            if rocminfo::ends(&normal) || rocm_smi::ends(&normal) {
                self.close()?;
            }
        }
        self.previous = normal;
        Ok(line.len())
    }

    /// Whether a line that could start the output of `tool` is part of that which is open.
    fn continues(&self, tool: Tool, line: &str) -> bool {
        if self.open.as_ref().is_none_or(|(open, _)| *open != tool) {
            return false;
        }
        match tool {
            Tool::Rocminfo => !line.starts_with("rock module"),
            Tool::RocmSmi => line.starts_with("gpu["),
            Tool::AmdSmi => amd_smi::gpu_number(line) > self.first_gpu,
            _ => false,
        }
    }

    /// An output of one line: a version, or a failure.
    fn single_line(&self, line: &str, normal: &str) -> Result<Option<Reading>, ParseError> {
        let open = self.open.as_ref().map(|(tool, _)| *tool);
        let named_in = |text: &str| {
            Tool::PROGRAMS
                .into_iter()
                .find(|tool| text.contains(tool.name()))
        };
        if normal.starts_with("amdsmi tool:") {
            Ok(Some(amd_smi::version_line(line)))
        } else if rocminfo::ends(normal) && open != Some(Tool::Rocminfo) {
            Err(headless(Tool::Rocminfo))
        } else if rocm_smi::ends(normal) && open != Some(Tool::RocmSmi) {
            Err(headless(Tool::RocmSmi))
        } else if normal.starts_with("error:root:") && open != Some(Tool::RocmSmi) {
            let tool = named_in(&self.previous).unwrap_or_else(|| author_of_error(normal));
            Ok(Some(Reading::failed(tool, line)))
        } else if let Some(tool) = missing_program(normal) {
            Ok(Some(Reading::failed(tool, line)))
        } else {
            let asked = self.previous.ends_with("hipconfig --version")
                || self.previous.ends_with(".info/version");
            Ok(asked.then(|| hipcc::bare_version(line)).flatten())
        }
    }

    fn close(&mut self) -> Result<(), ParseError> {
        let Some((tool, lines)) = self.open.take() else {
            return Ok(());
        };
        let parse = match tool {
            Tool::Rocminfo => rocminfo::parse,
            Tool::RocmSmi => rocm_smi::parse,
            Tool::AmdSmi => amd_smi::parse,
            Tool::Hipcc | Tool::Hipconfig | Tool::VersionFile => hipcc::parse,
        };
        match parse(&lines) {
            Err(table @ ParseError::SummaryTable { .. }) => {
                self.summary_table = Some(table);
                Ok(())
            }
            reading => self.push(reading?),
        }
    }

    fn push(&mut self, reading: Reading) -> Result<(), ParseError> {
        let devices: usize = self
            .readings
            .iter()
            .chain([&reading])
            .map(|one| one.devices.len())
            .sum();
        if self.readings.len() == MAX_READINGS || devices > MAX_DEVICES {
            return Err(ParseError::TooMany);
        }
        self.readings.push(reading);
        Ok(())
    }
}

fn headless(tool: Tool) -> ParseError {
    ParseError::CutOff {
        tool,
        sign: "its start is missing",
    }
}

/// Both SMI tools log through Python's root logger. rocm-smi has few such messages, and amd-smi's keep changing.
fn author_of_error(line: &str) -> Tool {
    const OF_ROCM_SMI: [&str; 4] = [
        "root:driver not initialized",
        "rocm smi",
        "rocm_smi",
        "rsmi_",
    ];
    if OF_ROCM_SMI.iter().any(|words| line.contains(words)) {
        Tool::RocmSmi
    } else {
        Tool::AmdSmi
    }
}

fn starting_tool(line: &str) -> Option<Tool> {
    [
        (Tool::Rocminfo, rocminfo::starts(line)),
        (Tool::RocmSmi, rocm_smi::starts(line)),
        (Tool::AmdSmi, amd_smi::starts(line)),
        (Tool::Hipcc, hipcc::starts(line)),
    ]
    .into_iter()
    .find_map(|(tool, starts)| starts.then_some(tool))
}

/// The tool that a shell or the loader says it cannot start.
fn missing_program(line: &str) -> Option<Tool> {
    const COMPLAINTS: [&str; 3] = ["not found", "no such file", "error while loading"];
    if !COMPLAINTS.iter().any(|words| line.contains(words)) {
        return None;
    }
    let names = |tool: &Tool| {
        line.split([' ', ':', '/', '\''])
            .any(|word| word == tool.name())
    };
    Tool::PROGRAMS
        .into_iter()
        .find(names)
        .filter(|_| !line.contains("clang"))
}
