<?xml version="1.0" encoding="utf-8"?>
<object name="portal_controlpanel">
  <configlet
      action_id="pushsync"
      appId="pushsync"
      title="pushsync"
      category="Products"
      condition_expr=""
      icon_expr="string:arrow-repeat"
      url_expr="string:${portal_url}/@@pushsync/"
      visible="True"
      >
    <permission>Manage portal</permission>
  </configlet>
</object>
