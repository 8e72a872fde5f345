use proptest::{prelude::*, test_runner::TestRunner};
use trimtab_decision::{
    DecisionKind, batch, document::Document, generate::Generate, with_decision,
};

fn reads_back<D: Generate>() {
    let outcome = TestRunner::default().run(&D::requests(), |request| {
        for text in
            [serde_json::to_string(&request).unwrap(), serde_saphyr::to_string(&request).unwrap()]
        {
            let utf16: Vec<_> = format!("\u{feff}{}", text.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect();
            for bytes in [text.as_bytes(), &utf16] {
                prop_assert_eq!(
                    &Document::decode(bytes).unwrap().parse::<D::Request>().unwrap(),
                    &request
                );
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn every_request_reads_back_from_json_and_yaml() {
    for kind in DecisionKind::ALL {
        with_decision!(kind, D => reads_back::<D>());
    }
}

proptest! {
    #[test]
    fn a_damaged_request_is_an_error_or_a_request_that_reads_back(request in batch::Batch::requests(), at in any::<prop::sample::Index>(), damage in any::<[u8; 2]>()) {
        let mut bytes = serde_json::to_vec(&batch::Request { pods: Vec::new(), ..request }).unwrap();
        let at = at.index(bytes.len());
        bytes.splice(at..=at, damage);
        match Document::decode(&bytes).and_then(|document| document.parse::<batch::Request>()) {
            Ok(read) => prop_assert_eq!(serde_json::from_str::<batch::Request>(&serde_json::to_string(&read)?)?, read),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }
}
