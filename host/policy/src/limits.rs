//! A policy's `limits`, as the engine takes them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use trimtab_api::policy;
use trimtab_engine::Limits;
use trimtab_plan::duration;

/// All that 32-bit WebAssembly can address.
const MOST_MEMORY: f64 = (4u64 << 30) as f64;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

pub fn read(spec: Option<&policy::Limits>) -> Result<Limits, String> {
    let mut limits = Limits::default();
    let Some(spec) = spec else { return Ok(limits) };
    if let Some(memory) = &spec.memory {
        limits.memory = bytes(memory)
            .filter(|bytes| (1.0..=MOST_MEMORY).contains(bytes))
            .ok_or("limits.memory must be a quantity above zero and up to 4Gi")?
            as u64;
    }
    if let Some(timeout) = &spec.timeout {
        limits.timeout = duration::parse(timeout)
            .ok()
            .filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT)
            .ok_or("limits.timeout must be a duration above zero and up to 1m")?;
    }
    limits.fuel = spec.fuel.map(i64::unsigned_abs);
    Ok(limits)
}

fn bytes(quantity: &IntOrString) -> Option<f64> {
    match quantity {
        IntOrString::Int(bytes) => Some(f64::from(*bytes)),
        IntOrString::String(text) => parse_bytes(text),
    }
}

/// Reads a quantity such as `64Mi`.
pub fn parse_bytes(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: u32 = match &text[number.len()..] {
        "" => 1,
        "k" => 1_000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * f64::from(unit))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read_json(spec: Value) -> Result<Limits, String> {
        read(Some(&serde_json::from_value(spec).unwrap()))
    }

    #[test]
    fn quantities_are_read_as_kubernetes_does() {
        for (memory, bytes) in [
            (json!("128Mi"), 128 << 20),
            (json!("0.5Gi"), 512 << 20),
            (json!("2M"), 2_000_000),
            (json!(70000), 70_000),
        ] {
            assert_eq!(read_json(json!({"memory": memory})).unwrap().memory, bytes);
        }
    }

    #[test]
    fn a_limit_out_of_range_names_its_field() {
        for (field, value) in
            [("memory", "5Gi"), ("memory", "0"), ("timeout", "0s"), ("timeout", "2m")]
        {
            let error = read_json(json!({field: value})).unwrap_err();
            assert!(error.starts_with(&format!("limits.{field} ")), "{error}");
        }
    }
}
