use crate::{failure::Failure, output};

pub fn print() -> Result<(), Failure> {
    output::yaml(&trimtab_api::crds())
}
