//! The data types that kernels read and write.

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};

/// A data type, known at run time.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub name: &'static str,
    pub size: usize,
    /// Reads one element from its bytes.
    pub value: fn(&[u8]) -> f64,
    /// For floats, the bits of precision and the exponent of the smallest normal number.
    pub float: Option<(i32, i32)>,
}

pub trait Element: Pod {
    const KIND: Kind;
    /// The nearest value of this type.
    fn nearest(value: f64) -> Self;
}

macro_rules! element {
    (integers $($type:ty)*) => { $(element!($type, None, |x| x as f64, |x| x as $type);)* };
    ($type:ty, $float:expr, $widen:expr, $narrow:expr) => {
        #[allow(clippy::cast_lossless, clippy::unnecessary_cast)]
        impl Element for $type {
            const KIND: Kind = Kind {
                name: stringify!($type),
                size: size_of::<$type>(),
                value: |bytes| $widen(pod_read_unaligned::<$type>(bytes)),
                float: $float,
            };

            fn nearest(value: f64) -> Self {
                $narrow(value)
            }
        }
    };
}

element!(integers u8 i8 u16 i16 u32 i32 u64 i64);
element!(f16, Some((11, -14)), f16::to_f64, f16::from_f64);
element!(bf16, Some((8, -126)), bf16::to_f64, bf16::from_f64);
element!(f32, Some((24, -126)), f64::from, |x| x as f32);
element!(f64, Some((53, -1022)), |x| x, |x| x);
