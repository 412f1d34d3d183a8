//! Varints and counted bytes. Each `take_*` cuts its value off the front, or finds that there is none.

pub(crate) fn put_unsigned(bytes: &mut Vec<u8>, mut n: u128) {
    while n >= 0x80 {
        bytes.push(n as u8 | 0x80);
        n >>= 7;
    }
    bytes.push(n as u8);
}

pub(crate) fn put_signed(bytes: &mut Vec<u8>, n: i128) {
    put_unsigned(bytes, ((n << 1) ^ (n >> 127)).cast_unsigned());
}

pub(crate) fn put_count(bytes: &mut Vec<u8>, count: usize) {
    put_unsigned(bytes, count as u128);
}

pub(crate) fn put_bytes(bytes: &mut Vec<u8>, more: &[u8]) {
    put_count(bytes, more.len());
    bytes.extend_from_slice(more);
}

#[inline]
pub(crate) fn take_unsigned<T: TryFrom<u128>>(bytes: &mut &[u8]) -> Option<T> {
    let mut n = 0;
    for shift in (0..u128::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        n |= u128::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return n.try_into().ok();
        }
    }
    None
}

#[inline]
pub(crate) fn take_signed<T: TryFrom<i128>>(bytes: &mut &[u8]) -> Option<T> {
    let n: u128 = take_unsigned(bytes)?;
    ((n >> 1).cast_signed() ^ -(n & 1).cast_signed()).try_into().ok()
}

pub(crate) fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_unsigned::<usize>(bytes)?;
    bytes.split_off(..length)
}

/// A count, and then so many items. Each takes a byte at least, so a false count allocates nothing.
pub(crate) fn take_list<T>(
    bytes: &mut &[u8],
    mut take: impl FnMut(&mut &[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    (0..take_unsigned::<usize>(bytes)?).map(|_| take(bytes)).collect()
}
