<?xml version="1.0" encoding="UTF-8"?>
<!-- Trace Compass analyses for ctf-plugin's traces. To load them: Traces > Manage XML Analyses > Import.
     Raise an analysis's `version` when it changes, or Trace Compass goes on showing what it has cached. -->
<tmfxml xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="xmlDefinition.xsd">
  <callstack id="ctf_plugin.timeline">
    <callstackGroup name="Processes">
      <level path="Processes/*"/>
      <level path="*"/>
      <level path="*"/>
      <level path="*"/>
    </callstackGroup>
    <pattern id="ctf_plugin.timeline.states" version="2">
      <head>
        <traceType id="org.eclipse.linuxtools.tmf.ui.type.ctf"/>
        <label value="ctf-plugin timeline"/>
      </head>
      <location id="thread">
        <stateAttribute type="constant" value="Processes"/>
        <stateAttribute type="eventField" value="context._pid"/>
        <stateAttribute type="constant" value="Threads"/>
        <stateAttribute type="eventField" value="context._thread_id"/>
      </location>
      <location id="hip_queue">
        <stateAttribute type="constant" value="Processes"/>
        <stateAttribute type="eventField" value="context._pid"/>
        <stateAttribute type="constant" value="HIP operations, by GPU and queue"/>
        <stateAttribute type="eventField" value="context._agent_id"/>
        <stateAttribute type="eventField" value="context._queue_id"/>
        <stateAttribute type="constant" value="CallStack"/>
      </location>
      <location id="hsa_queue">
        <stateAttribute type="constant" value="Processes"/>
        <stateAttribute type="eventField" value="context._pid"/>
        <stateAttribute type="constant" value="Kernel events, by GPU and queue"/>
        <stateAttribute type="eventField" value="context._agent_id"/>
        <stateAttribute type="eventField" value="context._queue_id"/>
        <stateAttribute type="constant" value="CallStack"/>
      </location>
      <location id="hsa_link">
        <stateAttribute type="constant" value="Processes"/>
        <stateAttribute type="eventField" value="context._pid"/>
        <stateAttribute type="constant" value="HSA copies, by source and destination GPU"/>
        <stateAttribute type="eventField" value="src_agent_id"/>
        <stateAttribute type="eventField" value="dst_agent_id"/>
        <stateAttribute type="constant" value="CallStack"/>
      </location>
      <location id="call_name">
        <stateAttribute type="constant" value="Names"/>
        <stateAttribute type="eventName"/>
      </location>
      <location id="call_api">
        <stateAttribute type="constant" value="Names"/>
        <stateAttribute type="eventName"/>
        <stateAttribute type="constant" value="api"/>
      </location>
      <patternHandler>
        <!-- Calls and pushed ranges nest on their thread. Scripts are slow, so these run once per function. -->
        <action id="learn_name">
          <stateChange>
            <if>
              <condition>
                <stateAttribute type="location" value="call_name"/>
                <stateValue type="null"/>
              </condition>
            </if>
            <then>
              <stateAttribute type="location" value="call_name"/>
              <stateValue type="script" value="String(event).replace(/(Begin|_begin|End|_end)$/, '')" forcedType="string">
                <stateValue id="event" type="eventName"/>
              </stateValue>
            </then>
          </stateChange>
          <stateChange>
            <if>
              <condition>
                <stateAttribute type="location" value="call_api"/>
                <stateValue type="null"/>
              </condition>
            </if>
            <then>
              <stateAttribute type="location" value="call_api"/>
              <stateValue type="script" value="String(event).match(/hip|hsa|kfd|nccl/)[0].replace('nccl', 'rccl').toUpperCase()" forcedType="string">
                <stateValue id="event" type="eventName"/>
              </stateValue>
            </then>
          </stateChange>
        </action>
        <action id="push_call">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="query">
              <stateAttribute type="location" value="call_api"/>
            </stateAttribute>
            <stateAttribute type="constant" value="CallStack"/>
            <stateValue type="query" stack="push">
              <stateAttribute type="location" value="call_name"/>
            </stateValue>
          </stateChange>
        </action>
        <action id="pop_call">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="query">
              <stateAttribute type="location" value="call_api"/>
            </stateAttribute>
            <stateAttribute type="constant" value="CallStack"/>
            <stateValue type="null" stack="pop"/>
          </stateChange>
        </action>
        <action id="push_range">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="constant" value="rocTX"/>
            <stateAttribute type="constant" value="CallStack"/>
            <stateValue type="eventField" value="message" stack="push"/>
          </stateChange>
        </action>
        <action id="pop_range">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="constant" value="rocTX"/>
            <stateAttribute type="constant" value="CallStack"/>
            <stateValue type="null" stack="pop"/>
          </stateChange>
        </action>
        <action id="mark">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="constant" value="rocTX, latest mark"/>
            <stateAttribute type="constant" value="CallStack"/>
            <stateAttribute type="constant" value="1"/>
            <stateValue type="eventField" value="message"/>
          </stateChange>
        </action>
        <fsm id="threads" initial="any" multiple="false">
          <state id="any">
            <transition event="hip_op_*|hsa_op_*" target="any"/>
            <transition event="*hip*Begin|nccl*Begin|hsa*_begin|kfd_*_begin" target="any" action="learn_name:push_call"/>
            <transition event="*hip*End|nccl*End|hsa*_end|kfd_*_end" target="any" action="learn_name:pop_call"/>
            <transition event="roctx_push" target="any" action="push_range"/>
            <transition event="roctx_pop" target="any" action="pop_range"/>
            <transition event="roctx_mark" target="any" action="mark"/>
          </state>
        </fsm>
        <!-- The rest can overlap and end in any order. Each takes the first free row from a pool, and its
     scenario gives the row back when it is done. One whose end lies before its begin is not drawn. -->
        <action id="keep_pid">
          <stateChange>
            <stateAttribute type="constant" value="#CurrentScenario"/>
            <stateAttribute type="constant" value="pid"/>
            <stateValue type="eventField" value="context._pid"/>
          </stateChange>
        </action>
        <action id="keep_op">
          <stateChange>
            <stateAttribute type="constant" value="#CurrentScenario"/>
            <stateAttribute type="constant" value="op"/>
            <stateValue type="eventField" value="op_id"/>
          </stateChange>
        </action>
        <action id="keep_dispatch">
          <stateChange>
            <stateAttribute type="constant" value="#CurrentScenario"/>
            <stateAttribute type="constant" value="dispatch"/>
            <stateValue type="eventField" value="dispatch_id"/>
          </stateChange>
        </action>
        <action id="keep_range">
          <stateChange>
            <stateAttribute type="constant" value="#CurrentScenario"/>
            <stateAttribute type="constant" value="range"/>
            <stateValue type="eventField" value="range_id"/>
          </stateChange>
        </action>
        <test id="same_pid">
          <if>
            <condition>
              <stateAttribute type="constant" value="#CurrentScenario"/>
              <stateAttribute type="constant" value="pid"/>
              <stateValue type="eventField" value="context._pid"/>
            </condition>
          </if>
        </test>
        <test id="same_op">
          <if>
            <condition>
              <stateAttribute type="constant" value="#CurrentScenario"/>
              <stateAttribute type="constant" value="op"/>
              <stateValue type="eventField" value="op_id"/>
            </condition>
          </if>
        </test>
        <test id="same_dispatch">
          <if>
            <condition>
              <stateAttribute type="constant" value="#CurrentScenario"/>
              <stateAttribute type="constant" value="dispatch"/>
              <stateValue type="eventField" value="dispatch_id"/>
            </condition>
          </if>
        </test>
        <test id="same_range">
          <if>
            <condition>
              <stateAttribute type="constant" value="#CurrentScenario"/>
              <stateAttribute type="constant" value="range"/>
              <stateValue type="eventField" value="range_id"/>
            </condition>
          </if>
        </test>
        <!-- "-" stands for no name. -->
        <action id="draw_hip_op">
          <stateChange>
            <if>
              <condition>
                <field name="kernel_name"/>
                <stateValue type="string" value="-"/>
              </condition>
            </if>
            <then>
              <stateAttribute type="location" value="hip_queue"/>
              <stateAttribute type="pool"/>
              <stateValue type="eventField" value="kind" forcedType="string"/>
            </then>
            <else>
              <stateAttribute type="location" value="hip_queue"/>
              <stateAttribute type="pool"/>
              <stateValue type="eventField" value="kernel_name" forcedType="string"/>
            </else>
          </stateChange>
        </action>
        <action id="draw_kernel">
          <stateChange>
            <stateAttribute type="location" value="hsa_queue"/>
            <stateAttribute type="pool"/>
            <stateValue type="eventField" value="kernel_name" forcedType="string"/>
          </stateChange>
        </action>
        <action id="draw_hsa_op">
          <stateChange>
            <stateAttribute type="location" value="hsa_link"/>
            <stateAttribute type="pool"/>
            <stateValue type="eventField" value="kind" forcedType="string"/>
          </stateChange>
        </action>
        <action id="draw_range">
          <stateChange>
            <stateAttribute type="location" value="thread"/>
            <stateAttribute type="constant" value="rocTX start and stop"/>
            <stateAttribute type="constant" value="CallStack"/>
            <stateAttribute type="pool"/>
            <stateValue type="eventField" value="message"/>
          </stateChange>
        </action>
        <fsm id="hip_operations" initial="new">
          <precondition event="hip_op_begin|hip_op_end"/>
          <state id="new">
            <transition event="hip_op_begin" target="running" action="keep_pid:keep_op:draw_hip_op"/>
            <transition event="hip_op_end" target="reversed" action="keep_pid:keep_op"/>
          </state>
          <state id="running">
            <transition event="hip_op_end" cond="same_pid:same_op" target="done"/>
          </state>
          <state id="reversed">
            <transition event="hip_op_begin" cond="same_pid:same_op" target="done"/>
          </state>
          <final id="done"/>
        </fsm>
        <fsm id="kernel_events" initial="new">
          <precondition event="kernel_event_begin|kernel_event_end"/>
          <state id="new">
            <transition event="kernel_event_begin" target="running" action="keep_pid:keep_dispatch:draw_kernel"/>
            <transition event="kernel_event_end" target="reversed" action="keep_pid:keep_dispatch"/>
          </state>
          <state id="running">
            <transition event="kernel_event_end" cond="same_pid:same_dispatch" target="done"/>
          </state>
          <state id="reversed">
            <transition event="kernel_event_begin" cond="same_pid:same_dispatch" target="done"/>
          </state>
          <final id="done"/>
        </fsm>
        <fsm id="hsa_operations" initial="new">
          <precondition event="hsa_op_begin|hsa_op_end"/>
          <state id="new">
            <transition event="hsa_op_begin" target="running" action="keep_pid:keep_op:draw_hsa_op"/>
            <transition event="hsa_op_end" target="reversed" action="keep_pid:keep_op"/>
          </state>
          <state id="running">
            <transition event="hsa_op_end" cond="same_pid:same_op" target="done"/>
          </state>
          <state id="reversed">
            <transition event="hsa_op_begin" cond="same_pid:same_op" target="done"/>
          </state>
          <final id="done"/>
        </fsm>
        <fsm id="ranges" initial="new">
          <precondition event="roctx_start|roctx_stop"/>
          <state id="new">
            <transition event="roctx_start" target="running" action="keep_pid:keep_range:draw_range"/>
          </state>
          <state id="running">
            <transition event="roctx_stop" cond="same_pid:same_range" target="done"/>
          </state>
          <final id="done"/>
        </fsm>
      </patternHandler>
    </pattern>
  </callstack>
  <callstack id="ctf_plugin.waves">
    <callstackGroup name="Waves">
      <level path="*"/>
      <level path="*"/>
      <level path="*"/>
      <level path="*"/>
      <level path="*"/>
    </callstackGroup>
    <stateProvider id="ctf_plugin.waves.states" version="1">
      <head>
        <traceType id="org.eclipse.linuxtools.tmf.ui.type.ctf"/>
        <label value="ctf-plugin waves"/>
      </head>
      <location id="slot">
        <stateAttribute type="eventField" value="context._shader_engine"/>
        <stateAttribute type="eventField" value="context._cu"/>
        <stateAttribute type="eventField" value="context._simd"/>
        <stateAttribute type="eventField" value="context._slot"/>
        <stateAttribute type="constant" value="CallStack"/>
        <stateAttribute type="constant" value="1"/>
      </location>
      <location id="states">
        <stateAttribute type="constant" value="Wave states, by shader engine, CU, SIMD and slot"/>
      </location>
      <location id="occupancy">
        <stateAttribute type="constant" value="Occupancy, by shader engine, CU, SIMD and slot"/>
      </location>
      <eventHandler eventName="att_wave_state">
        <stateChange>
          <stateAttribute type="location" value="states"/>
          <stateAttribute type="location" value="slot"/>
          <stateValue type="eventField" value="state" forcedType="string"/>
        </stateChange>
      </eventHandler>
      <eventHandler eventName="att_wave_end">
        <stateChange>
          <stateAttribute type="location" value="states"/>
          <stateAttribute type="location" value="slot"/>
          <stateValue type="null"/>
        </stateChange>
      </eventHandler>
      <eventHandler eventName="att_occupancy_begin">
        <stateChange>
          <stateAttribute type="location" value="occupancy"/>
          <stateAttribute type="location" value="slot"/>
          <stateValue type="eventField" value="kernel_name" forcedType="string"/>
        </stateChange>
      </eventHandler>
      <eventHandler eventName="att_occupancy_end">
        <stateChange>
          <stateAttribute type="location" value="occupancy"/>
          <stateAttribute type="location" value="slot"/>
          <stateValue type="null"/>
        </stateChange>
      </eventHandler>
    </stateProvider>
  </callstack>
  <stateProvider id="ctf_plugin.counters" version="1">
    <head>
      <traceType id="org.eclipse.linuxtools.tmf.ui.type.ctf"/>
      <label value="ctf-plugin counters"/>
    </head>
    <location id="counter">
      <stateAttribute type="eventField" value="context._pid"/>
      <stateAttribute type="eventField" value="context._agent_id"/>
      <stateAttribute type="eventField" value="name"/>
    </location>
    <location id="label">
      <stateAttribute type="eventField" value="context._pid"/>
      <stateAttribute type="eventField" value="context._agent_id"/>
      <stateAttribute type="eventField" value="name"/>
      <stateAttribute type="constant" value="label"/>
    </location>
    <eventHandler eventName="counter*">
      <stateChange>
        <stateAttribute type="location" value="counter"/>
        <stateValue type="eventField" value="value" forcedType="double"/>
      </stateChange>
      <stateChange>
        <if>
          <condition>
            <stateAttribute type="location" value="label"/>
            <stateValue type="null"/>
          </condition>
        </if>
        <then>
          <stateAttribute type="location" value="label"/>
          <stateValue type="script" value="name + ', GPU ' + gpu + ', pid ' + pid" forcedType="string">
            <stateValue id="name" type="eventField" value="name"/>
            <stateValue id="gpu" type="eventField" value="context._agent_id"/>
            <stateValue id="pid" type="eventField" value="context._pid"/>
          </stateValue>
        </then>
      </stateChange>
    </eventHandler>
  </stateProvider>
  <xyView id="ctf_plugin.counters.view">
    <head>
      <analysis id="ctf_plugin.counters"/>
      <label value="ctf-plugin counters"/>
    </head>
    <entry path="*/*/*">
      <display type="self"/>
      <name type="constant" value="label"/>
    </entry>
  </xyView>
</tmfxml>
