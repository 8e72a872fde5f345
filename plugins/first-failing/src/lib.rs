//! For each condition type, the most important unhealthy source speaks for all.

use trimtab_sdk::{
    Explanation, NoSettings,
    conditions::{Answer, Merged, Request, STANDARD_TYPES, Status},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let merge = |(type_, healthy): (&str, bool)| {
        let mut trouble = first_saying(request, type_, Status::from(!healthy));
        if trouble.is_none() && type_ == "Available" {
            trouble = unproven_availability(request);
        }
        trouble.unwrap_or_else(|| Merged::new(type_, healthy.into(), "AsExpected", ""))
    };
    Ok(Answer {
        conditions: STANDARD_TYPES.map(merge).into(),
        why: Explanation::new("FirstFailing", "the most important unhealthy source decides"),
    })
}

fn first_saying(request: &Request, type_: &str, status: Status) -> Option<Merged> {
    let reports = request.reports(type_);
    let (source, found) = reports.iter().find(|(_, c)| c.status == status)?;
    // Other controllers' conditions may have no reason, or one that Kubernetes would refuse.
    let reason =
        [&found.reason, &source.name].into_iter().find_map(|text| trimtab_sdk::legal_reason(text));
    let reason = reason.as_deref().unwrap_or("Unhealthy");
    Some(Merged::new(type_, status, reason, &found.message))
}

/// Returns the Available condition if a source reports Unknown, or if none reports it at all.
fn unproven_availability(request: &Request) -> Option<Merged> {
    if !request.reports("Available").is_empty() {
        return first_saying(request, "Available", Status::Unknown);
    }
    Some(match first_saying(request, "Progressing", Status::True) {
        Some(_) => Merged::new("Available", Status::False, "Startup", "still starting"),
        None => Merged::new("Available", Status::Unknown, "NoData", "no source reports it"),
    })
}

trimtab_sdk::export!(conditions, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
