//! Prost's codec, with a look at a request's outline before it is decoded.

use std::{any::TypeId, marker::PhantomData};

use prost::{Message, bytes::Buf};
use tonic::{
    Status,
    codec::{self, BufferSettings, DecodeBuf},
};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::v1::PublishRequest;

/// Far more than a table has. A column can be two bytes on the wire, and is 120 once it is decoded.
const MAX_COLUMNS: usize = 1 << 15;

/// The same goes for a signal, which is 56.
const MAX_SIGNALS: usize = 1 << 20;

/// Each direction of each stream has a buffer, and most streams are idle. It grows with its messages.
const BUFFER_BYTES: usize = 512;

/// Messages that are ready are sent together, up to this.
const BURST_BYTES: usize = 32 << 10;

/// Of a [`PublishRequest`].
#[derive(Message)]
struct Outline {
    #[prost(message, tag = "3")]
    batch: Option<BatchOutline>,
}

#[derive(Message)]
struct BatchOutline {
    #[prost(message, repeated, tag = "2")]
    columns: Vec<ColumnOutline>,
}

#[derive(Message)]
struct ColumnOutline {
    #[prost(message, repeated, tag = "6")]
    signals: Vec<()>,
}

#[derive(Default)]
pub(crate) struct Codec<T, U>(PhantomData<(T, U)>);

impl<T: Message + 'static, U: Message + Default + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<T, U>::raw_encoder(BufferSettings::new(BUFFER_BYTES, BURST_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(ProstCodec::<T, U>::raw_decoder(BufferSettings::new(BUFFER_BYTES, BURST_BYTES)))
    }
}

pub(crate) struct Decoder<U>(ProstDecoder<U>);

impl<U: Message + Default + 'static> codec::Decoder for Decoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        if TypeId::of::<U>() == TypeId::of::<PublishRequest>() && bytes.remaining() > MAX_COLUMNS {
            // The buffer is in one piece.
            let outline = Outline::decode(bytes.chunk())
                .map_err(|error| Status::internal(error.to_string()))?;
            let columns = outline.batch.unwrap_or_default().columns;
            if columns.len() > MAX_COLUMNS {
                return Err(Status::invalid_argument("a batch has more columns than a table can"));
            }
            if columns.iter().map(|column| column.signals.len()).sum::<usize>() > MAX_SIGNALS {
                return Err(Status::out_of_range("a message may hold at most 1,048,576 signals"));
            }
        }
        self.0.decode(bytes)
    }

    fn buffer_settings(&self) -> BufferSettings {
        self.0.buffer_settings()
    }
}
