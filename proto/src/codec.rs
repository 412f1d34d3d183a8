//! Prost's codec, with a look at a request's outline before it is decoded.

use std::any::TypeId;

use prost::{Message, bytes::Buf};
use tonic::{
    Status,
    codec::{self, DecodeBuf},
};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::v1::PublishRequest;

/// Far more than a table has. A column can be two bytes on the wire, and is 120 once it is decoded.
const MAX_COLUMNS: usize = 1 << 15;

/// Of a [`PublishRequest`].
#[derive(Message)]
struct Outline {
    #[prost(message, tag = "3")]
    batch: Option<BatchOutline>,
}

#[derive(Message)]
struct BatchOutline {
    #[prost(message, repeated, tag = "2")]
    columns: Vec<()>,
}

#[derive(Default)]
pub(crate) struct Codec<T, U>(ProstCodec<T, U>);

impl<T: Message + 'static, U: Message + Default + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(self.0.decoder())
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
            if outline.batch.is_some_and(|batch| batch.columns.len() > MAX_COLUMNS) {
                return Err(Status::invalid_argument("a batch has more columns than a table can"));
            }
        }
        self.0.decode(bytes)
    }
}
