<!-- Scripted subtrees, one for each goal. Any tree file may look them up, or define its own by the same names. -->
<root BTCPP_format="4">
  <BehaviorTree ID="roam">
    <RandomFallback>
      <Do bits="forwardLeftTread forwardRightTread" msec="1800"/>
      <Sequence>
        <Do bits="forwardLeftTread" msec="400"/>
        <Do bits="forwardLeftTread forwardRightTread" msec="1200"/>
      </Sequence>
      <Sequence>
        <Do bits="forwardRightTread" msec="400"/>
        <Do bits="forwardLeftTread forwardRightTread" msec="1200"/>
      </Sequence>
    </RandomFallback>
  </BehaviorTree>

  <BehaviorTree ID="avoid">
    <Fallback>
      <Sequence>
        <If bits="bumpFront"/>
        <Do bits="reverseLeftTread reverseRightTread" msec="150"/>
        <Do bits="forwardLeftTread reverseRightTread" msec="400"/>
      </Sequence>
      <Sequence>
        <If bits="wallAhead"/>
        <Do bits="forwardLeftTread reverseRightTread" msec="450"/>
      </Sequence>
      <Sequence>
        <If bits="wallLeft !wallRight"/>
        <Do bits="forwardLeftTread"/>
      </Sequence>
      <Sequence>
        <If bits="wallRight !wallLeft"/>
        <Do bits="forwardRightTread"/>
      </Sequence>
    </Fallback>
  </BehaviorTree>

  <BehaviorTree ID="scan">
    <Do bits="turnTurretRight"/>
  </BehaviorTree>

  <BehaviorTree ID="aim">
    <ReactiveFallback>
      <If bits="tankAheadTurret"/>
      <Sequence>
        <If bits="tankLeftTurret"/>
        <Do bits="turnTurretLeft"/>
      </Sequence>
      <Sequence>
        <If bits="tankRightTurret"/>
        <Do bits="turnTurretRight"/>
      </Sequence>
    </ReactiveFallback>
  </BehaviorTree>

  <BehaviorTree ID="fire">
    <Sequence>
      <If bits="tankAheadTurret gunReady"/>
      <Do bits="fire"/>
    </Sequence>
  </BehaviorTree>

  <BehaviorTree ID="evade">
    <Sequence>
      <Fallback>
        <If bits="hitFront"/>
        <If bits="hitBack"/>
      </Fallback>
      <Do bits="forwardLeftTread reverseRightTread" msec="500"/>
      <Do bits="forwardLeftTread forwardRightTread" msec="400"/>
    </Sequence>
  </BehaviorTree>
</root>
