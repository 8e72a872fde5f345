use crate::{failure::Failure, output};

pub fn print() -> Result<(), Failure> {
    let mut documents = String::new();
    for crd in trimtab_api::crds() {
        documents += "---\n";
        documents += &serde_saphyr::to_string(&crd)?;
    }
    output::result(&documents)
}
