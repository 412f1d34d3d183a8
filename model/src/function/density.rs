//! Estimated densities, which travel as JSON text, and `density_at`, which reads them.

use std::{f64::consts::TAU, fmt};

use serde::{Deserialize, Serialize};

use super::builtin::{Arguments, DOUBLE, Form, TEXT};
use crate::{DataType, EvalError};

pub(super) const FORMS: &[Form] =
    &[Form::new("density_at", &[TEXT, DOUBLE], DataType::Double, |a| {
        let density = serde_json::from_str::<Density>(a.text(0)).map_err(|_| {
            EvalError::invalid("text that is no result of kernel_density or wavelet_density")
        })?;
        Ok(density.at(a.double(1)).into())
    })
    .fallible()];

/// A probability density. Its weights add up to 1.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Density {
    /// A sum of Gaussians.
    Kernel {
        /// The standard deviation of each.
        bandwidth: f64,
        /// Each stands for the values in a bin this wide, around its centre.
        bin_width: f64,
        /// The centre and the weight of each.
        kernels: Vec<[f64; 2]>,
    },
    /// A function that is constant on some intervals, and zero elsewhere.
    Wavelet {
        /// The start, the end and the weight of each.
        steps: Vec<[f64; 3]>,
    },
}

impl Density {
    fn at(&self, x: f64) -> f64 {
        match self {
            Self::Kernel { bandwidth, kernels, .. } => {
                let heights = kernels.iter().map(|[centre, weight]| {
                    weight * (-0.5 * ((x - centre) / bandwidth).powi(2)).exp()
                });
                heights.sum::<f64>() / (bandwidth * TAU.sqrt())
            }
            Self::Wavelet { steps } => {
                let step = steps.iter().find(|[start, end, _]| (start..end).contains(&&x));
                step.map_or(0.0, |[start, end, weight]| weight / (end - start))
            }
        }
    }
}

impl fmt::Display for Density {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
