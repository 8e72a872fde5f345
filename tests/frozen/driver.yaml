# Partly model-transcribed from the test tables of OpenShift's cluster-storage-operator.
decision: driver
plugin: file:driver.wasm
cases:
  - name: gate-on-any-platform-driver
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: gate-on-aws
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [AWS], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: gate-on-vsphere
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [VSphere], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true}, platform: VSphere}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: ungated-right-platform
    request:
      driver: {meta: {name: ebs.csi.aws.com}, platforms: [AWS]}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: false}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: gate-on-among-others
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [AWS], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true, SomeOtherFeatureGate: true, YetAnotherGate: true}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: only-unrelated-gate-on
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [AWS], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {SomeOtherFeatureGate: true}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: skip}
  - name: stack-hub-fresh
    request:
      driver: {meta: {name: file.csi.azure.com}, platforms: [Azure], skipWhen: {azureCloudName: AzureStackCloud}}
      cluster: {facts: {azureCloudName: AzureStackCloud}, gates: {}, platform: Azure}
      registration: absent
      installed: false
    expect: {verdict: skip}
  - name: stack-hub-already-installed
    request:
      driver: {meta: {name: file.csi.azure.com}, platforms: [Azure], skipWhen: {azureCloudName: AzureStackCloud}}
      cluster: {facts: {azureCloudName: AzureStackCloud}, gates: {}, platform: Azure}
      registration: absent
      installed: true
    expect: {verdict: run}
  - name: preview-set-turns-gate-on
    request:
      driver: {meta: {name: vsphere}, platforms: [VSphere], requiredGate: CSIDriverVSphere}
      cluster: {facts: {}, gates: {CSIDriverVSphere: true}, platform: VSphere}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: gate-known-but-off
    request:
      driver: {meta: {name: vsphere}, platforms: [VSphere], requiredGate: CSIDriverVSphere}
      cluster: {facts: {}, gates: {CSIDriverVSphere: false}, platform: VSphere}
      registration: absent
      installed: false
    expect: {verdict: skip}
  - name: custom-list-lacks-gate
    request:
      driver: {meta: {name: vsphere}, platforms: [VSphere], requiredGate: CSIDriverVSphere}
      cluster: {facts: {}, gates: {bar: true, baz: true, foo: true}, platform: VSphere}
      registration: absent
      installed: false
    expect: {verdict: skip}
  - name: gated-own-csidriver-present
    request:
      driver: {meta: {name: vsphere}, platforms: [VSphere], requiredGate: CSIDriverVSphere}
      cluster: {facts: {}, gates: {CSIDriverVSphere: true}, platform: VSphere}
      registration: ours
      installed: false
    expect: {verdict: run}
  - name: ungated-any-platform-driver
    request:
      driver: {meta: {name: sharedresource}, platforms: []}
      cluster: {facts: {}, gates: {}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: custom-gate-any-platform-driver
    request:
      driver: {meta: {name: sharedresource}, platforms: [], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true, bar: true, foo: true}, platform: AWS}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: ibm-hosted-already-installed
    request:
      driver: {meta: {name: vpc.block.csi.ibm.io}, platforms: [IBMCloud], skipWhen: {controlPlaneTopology: External}}
      cluster: {facts: {controlPlaneTopology: External}, gates: {}, platform: IBMCloud}
      registration: absent
      installed: true
    expect: {verdict: run}
  - name: ibm-self-managed
    request:
      driver: {meta: {name: vpc.block.csi.ibm.io}, platforms: [IBMCloud], skipWhen: {controlPlaneTopology: External}}
      cluster: {facts: {controlPlaneTopology: HighlyAvailable}, gates: {}, platform: IBMCloud}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: no-platform-status-specific-driver
    request:
      driver: {meta: {name: ebs.csi.aws.com}, platforms: [AWS]}
      cluster: {facts: {}, gates: {}}
      registration: absent
      installed: false
    expect: {verdict: skip}
  - name: no-platform-status-any-platform-driver
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: true}}
      registration: absent
      installed: false
    expect: {verdict: run}
  - name: gate-off-hides-foreign-csidriver
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: false}, platform: AWS}
      registration: foreign
      installed: false
    expect: {verdict: skip}
  - name: installed-does-not-override-gate
    request:
      driver: {meta: {name: csi.sharedresource.openshift.io}, platforms: [], requiredGate: CSIDriverSharedResource}
      cluster: {facts: {}, gates: {CSIDriverSharedResource: false}, platform: AWS}
      registration: absent
      installed: true
    expect: {verdict: skip}
  - name: platform-ignores-case
    request: {driver: {platforms: [AWS]}, cluster: {platform: aws}}
    expect: {verdict: run}
  - name: other-platform
    request: {driver: {platforms: [AWS]}, cluster: {platform: GCP}, registration: foreign}
    expect: {verdict: skip, why: {reason: OtherPlatform}}
  - name: unknown-gate-reason
    request: {driver: {requiredGate: G}}
    expect: {verdict: skip, why: {reason: GateUnknown}}
  - name: disabled-gate-reason
    request: {driver: {requiredGate: G}, cluster: {gates: {G: false}}}
    expect: {verdict: skip, why: {reason: GateDisabled}}
  - name: foreign-ungated
    request: {registration: foreign}
    expect: {verdict: conflict}
  - name: foreign-gated
    request: {driver: {requiredGate: G}, cluster: {gates: {G: true}}, registration: foreign}
    expect: {verdict: conflict}
