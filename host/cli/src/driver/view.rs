//! Prints a driver's differences.

use serde_json::Value;
use trimtab_decision::text::{self, printable};

use super::diff::Difference;
use crate::{
    failure::Failure,
    output::{self, Format},
};

const VALUE_BYTES: usize = 200;

pub fn print(differences: &[Difference], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(&differences);
    }
    if differences.is_empty() {
        output::note("nothing would change");
    }
    for Difference { action, object, message, fields } in differences {
        let action = format!("{action:?}").to_lowercase();
        let colon = if message.is_empty() { "" } else { ": " };
        output::result(&printable(&format!("{action} {object}{colon}{message}")))?;
        for change in fields {
            for (sign, value) in [('-', &change.old), ('+', &change.new)] {
                if *value != Value::Null {
                    let line =
                        format!("{}: {}", change.field, text::cut(&value.to_string(), VALUE_BYTES));
                    output::result(&format!("  {sign} {}", printable(&line)))?;
                }
            }
        }
    }
    Ok(())
}
