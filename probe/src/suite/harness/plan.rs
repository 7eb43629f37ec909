//! A kernel's launch, its arguments in order, and what it must leave in them.

use bytemuck::{bytes_of, cast_slice};
use rocm_gpu::Launch;

use super::element::{Element, Kind};

#[derive(Clone, Debug)]
pub struct Plan {
    pub launch: Launch,
    /// How many times the kernel is launched, one after another.
    pub passes: u32,
    pub(super) arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub(super) enum Argument {
    Buffer(Buffer),
    Scalar(Vec<u8>),
    Workspace(usize),
    PassNumber,
}

#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub kind: Kind,
    pub before: Vec<u8>,
    /// Absent for an input, which must stay as it was.
    pub expected: Option<Reference>,
}

#[derive(Clone, Debug)]
pub(super) struct Reference {
    pub bytes: Vec<u8>,
    /// The true values, which may be more precise than the output's type.
    pub values: Vec<f64>,
}

impl Plan {
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            launch: Launch::new(grid, block),
            passes: 1,
            arguments: Vec::new(),
        }
    }

    /// At least `count` threads in a line, in blocks of 64.
    pub fn threads(count: usize) -> Self {
        let Launch { grid, block, .. } = Launch::threads(count);
        Self::new(grid, block)
    }

    /// Dynamic LDS for each block.
    #[must_use]
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.launch.shared_bytes = bytes;
        self
    }

    /// Launches the kernel `count` times. The next argument is a `u32` that counts them from 0.
    #[must_use]
    pub fn passes(mut self, count: u32) -> Self {
        self.passes = count;
        self.with(Argument::PassNumber)
    }

    /// A buffer that the kernel only reads.
    #[must_use]
    pub fn input<T: Element>(self, values: &[T]) -> Self {
        self.with(Argument::Buffer(Buffer {
            kind: T::KIND,
            before: cast_slice(values).to_vec(),
            expected: None,
        }))
    }

    /// A buffer that the kernel must fill with `expected`.
    #[must_use]
    pub fn output<T: Element>(self, expected: impl IntoIterator<Item = T>) -> Self {
        let expected = Reference::exactly(expected);
        self.checked(T::KIND, expected.poison(), expected)
    }

    /// A buffer of `T` that the kernel must fill with values within the case's tolerance of `reference`.
    #[must_use]
    pub fn output_near<T: Element>(self, reference: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = reference.into_iter().collect();
        let rounded = Reference::exactly(values.iter().copied().map(T::nearest));
        self.checked(T::KIND, rounded.poison(), Reference { values, ..rounded })
    }

    /// A buffer that starts as `before` and must end as `expected`, such as the target of atomics.
    #[must_use]
    pub fn in_out<T: Element>(self, before: &[T], expected: impl IntoIterator<Item = T>) -> Self {
        let expected = Reference::exactly(expected);
        assert_eq!(
            size_of_val(before),
            expected.bytes.len(),
            "a buffer keeps its length"
        );
        self.checked(T::KIND, cast_slice(before).to_vec(), expected)
    }

    /// Device memory that is never copied or checked, and so may be large.
    #[must_use]
    pub fn workspace(self, bytes: usize) -> Self {
        self.with(Argument::Workspace(bytes))
    }

    #[must_use]
    pub fn scalar<T: Element>(self, value: T) -> Self {
        self.with(Argument::Scalar(bytes_of(&value).to_vec()))
    }

    /// A length, passed as an `int`.
    #[must_use]
    pub fn count(self, count: usize) -> Self {
        self.scalar(count as u32)
    }

    /// The names of the buffers' data types, without repeats.
    pub fn data_types(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.buffers().map(|buffer| buffer.kind.name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(buffer) => Some(buffer),
            _ => None,
        })
    }

    fn checked(self, kind: Kind, before: Vec<u8>, expected: Reference) -> Self {
        self.with(Argument::Buffer(Buffer {
            kind,
            before,
            expected: Some(expected),
        }))
    }

    fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }
}

impl Reference {
    fn exactly<T: Element>(elements: impl IntoIterator<Item = T>) -> Self {
        let bytes = cast_slice(&elements.into_iter().collect::<Vec<T>>()).to_vec();
        Self {
            values: bytes.chunks(T::KIND.size).map(T::KIND.value).collect(),
            bytes,
        }
    }

    // A fixed marker could be the right answer. The answer with every bit flipped is never near it.
    fn poison(&self) -> Vec<u8> {
        self.bytes.iter().map(|byte| !byte).collect()
    }
}
