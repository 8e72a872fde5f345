//! What a sync checks before it writes over objects that its inventory does not record.

use kube::Client;
use trimtab_api::standby::StandbySpec;
use trimtab_plan::{
    Cause,
    standby::{abridged::without_values, adopt, forms::Wanted, inventory::Form},
};

use super::{list_cache::ListCache, observe, writer::ObjectWriter};

/// Fails if the sync would take anything over while the destination is live.
///
/// A slot that cannot be read now is not read again in this sync, so nothing is written to it.
pub async fn check(
    client: &Client,
    writer: &mut ObjectWriter<'_>,
    spec: &StandbySpec,
    wanted: &[Wanted],
    is_first_sync: bool,
) -> Result<(), Cause> {
    let mut may_be_live = spec.adopt && is_first_sync;
    if is_first_sync {
        may_be_live |= review_leftovers(writer, wanted).await;
    }
    for one in wanted.iter().filter(|one| spec.adopt && one.has_stand_in()) {
        if let Ok(slot) = writer.listings.slot(&one.entry.stand_in()).await {
            may_be_live |= writer.plan.would_adopt(one, &slot);
        }
    }
    if !may_be_live {
        return Ok(());
    }
    let there =
        observe::collect(client, &spec.namespaces, &mut ListCache::default(), without_values)
            .await?;
    let adoption = adopt::check(spec, wanted, &there, &observe::standbys(client).await?)?;
    if spec.adopt {
        writer.plan.allow(adoption);
    }
    Ok(())
}

/// Looks for the objects of an inventory that has been deleted. Returns whether any of them is awake.
async fn review_leftovers(writer: &mut ObjectWriter<'_>, wanted: &[Wanted]) -> bool {
    let (claims, others): (Vec<_>, Vec<_>) =
        wanted.iter().partition(|one| one.entry.form == Form::Claim);
    let (mut has_leftovers, mut is_awake) = (false, false);
    for one in others {
        if let Ok(slot) = writer.listings.slot(&one.entry.address()).await {
            has_leftovers |= writer.plan.is_left_from_earlier(&slot);
            is_awake |= writer.plan.is_awake_without_inventory(one, &slot);
        }
    }
    for claim in claims.iter().filter(|_| has_leftovers) {
        if let Ok(slot) = writer.listings.slot(&claim.entry.address()).await {
            writer.plan.distrust_claim(slot);
        }
    }
    is_awake
}
