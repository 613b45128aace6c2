# A patch for Argo CD's ConfigMap argocd-cm: see docs/guides/monitoring.md.
data:
  resource.customizations.health.hawser.dev_TargetBinding: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Hawser has not seen this version yet"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if stalled ~= nil and stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    elseif ready == nil then
      return {status = "Progressing", message = "Hawser has not reported yet"}
    elseif obj.spec.suspend then
      return {status = "Suspended", message = ready.message}
    elseif conditions.Serving ~= nil and conditions.Serving.reason == "NoHealthyTarget" then
      return {status = "Degraded", message = conditions.Serving.message}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  resource.customizations.health.hawser.dev_Drain: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Hawser has not seen this version yet"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if stalled ~= nil and stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    elseif ready == nil then
      return {status = "Progressing", message = "Hawser has not reported yet"}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  resource.customizations.health.elbv2.k8s.aws_TargetGroupBinding: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "No controller has seen this version yet"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if stalled ~= nil and stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    elseif ready == nil then
      return {status = "Healthy", message = "Another controller serves it"}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
