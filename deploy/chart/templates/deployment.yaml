{{- /* After `helm upgrade --reuse-values` from an older chart, the newer keys are absent. */}}
{{- $persistence := ((.Values.journal).persistence) | default dict }}
{{- $selector := dict "matchLabels" (dict "app.kubernetes.io/name" "trimtab") -}}
apiVersion: apps/v1
kind: {{ $persistence.enabled | default false | ternary "StatefulSet" "Deployment" }}
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  {{- if $persistence.enabled }}
  serviceName: trimtab
  # A replica that is down must not keep the other from starting.
  podManagementPolicy: Parallel
  # This has no commonLabels, because Kubernetes refuses any change here.
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $persistence.size | default "2Gi" | quote }}}
  {{- end }}
  template:
    metadata:
      {{- include "trimtab.labels" (list . .Values.podLabels) | nindent 6 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "trimtab.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: trimtab
      {{- $security := .Values.podSecurityContext | default dict | deepCopy }}
      {{- /* The host may write to a new volume only through its group. OpenShift assigns one itself. */}}
      {{- if and $persistence.enabled (not (hasKey $security "fsGroup")) (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
      {{- $_ := set $security "fsGroup" 65532 }}
      {{- end }}
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- include "trimtab.strings" . | nindent 8 }}
      {{- end }}
      {{- $byNode := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list $byNode) }}
        - {{ hasKey . "labelSelector" | ternary . (set (deepCopy .) "labelSelector" $selector) | toYaml | nindent 10 | trim }}
        {{- end }}
      containers:
        - name: trimtab
          {{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
          image: {{ list $image .Values.image.digest | compact | join "@" | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - run
            - --listen=:9464
            - --journal-port=9465
            - --state-dir=/var/lib/trimtab
            - --controllers={{ join "," .Values.controllers }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- with (.Values.journal).size }}
            - {{ printf "--journal-size=%s" . | quote }}
            {{- end }}
            {{- range .Values.requirePolicy }}
            - --require-policy={{ . }}
            {{- end }}
            {{- range .Values.insecureRegistries }}
            - {{ printf "--insecure-registry=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9464}
            # On loopback only. It is listed so that `trimtab journal` knows what to forward.
            - {name: journal, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/trimtab}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      {{- if or .Values.extraVolumes (not $persistence.enabled) }}
      volumes:
        {{- if not $persistence.enabled }}
        - name: state
          emptyDir: {sizeLimit: {{ include "trimtab.stateSize" . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- if and .Values.podDisruptionBudget (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
{{- end }}
