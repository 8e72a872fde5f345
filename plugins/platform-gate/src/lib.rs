//! Runs a driver where its platform and feature gate allow, and nobody else has installed it.

use trimtab_sdk::{
    Explanation, NoSettings,
    driver::{Answer, Registration, Request, Verdict},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let (verdict, why) = match reason_to_skip(request) {
        Some(why) => (Verdict::Skip, why),
        None if request.registration == Registration::Foreign => {
            let message = "another installer registered a CSIDriver of this name";
            (Verdict::Conflict, Explanation::new("ForeignDriver", message))
        }
        None => (Verdict::Run, Explanation::new("Supported", "the driver fits this cluster")),
    };
    Ok(Answer { verdict, why })
}

fn reason_to_skip(request: &Request) -> Option<Explanation> {
    let Request { driver, cluster, .. } = request;
    let because = |reason: &str, message: String| Some(Explanation::new(reason, message));

    if !driver.platforms.is_empty() {
        let wanted = driver.platforms.join(", ");
        let Some(platform) = &cluster.platform else {
            return because(
                "PlatformUnknown",
                format!("it is for {wanted}, and the platform is unknown"),
            );
        };
        if !driver.platforms.iter().any(|p| p.eq_ignore_ascii_case(platform)) {
            return because("OtherPlatform", format!("it is for {wanted}, not {platform}"));
        }
    }

    let holds = |(fact, value): &(&str, &String)| cluster.facts.get(fact) == Some(value);
    if !request.installed
        && let Some((fact, value)) = driver.skip_when.iter().find(holds)
    {
        return because("ExcludedByFact", format!("{fact} is {value}"));
    }

    let gate = driver.required_gate.as_ref()?;
    match cluster.gates.get(gate) {
        None => because("GateUnknown", format!("the cluster has no gate {gate}")),
        Some(false) => because("GateDisabled", format!("the gate {gate} is off")),
        Some(true) => None,
    }
}

trimtab_sdk::export!(driver, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
