# Teaches Argo CD the health of trimtab's resources. Merge it into argocd-cm:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.trimtab.dev_DecisionPolicy: &health |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "no host has seen its latest spec"}
    end
    local ready, stalled = {}, {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.type == "Ready" then ready = condition end
      if condition.type == "Stalled" then stalled = condition end
    end
    local status = "Progressing"
    if ready.status == "True" then
      status = "Healthy"
    elseif obj.status.phase == "Paused" or ready.reason == "Paused" then
      status = "Suspended"
    elseif stalled.status == "True" then
      status = "Degraded"
    end
    return {status = status, message = ready.message or ""}
  resource.customizations.health.trimtab.dev_StorageMigration: *health
  resource.customizations.health.trimtab.dev_BatchRollout: *health
  resource.customizations.health.trimtab.dev_StorageDriver: *health
  resource.customizations.health.trimtab.dev_StatusRollup: *health
  resource.customizations.health.trimtab.dev_Standby: *health
