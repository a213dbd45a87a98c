import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics named "managed..." the settings that MSK Serverless refuses. */
public class ManagedPolicy implements CreateTopicPolicy {
  public void validate(RequestMetadata topic) {
    for (String key : topic.configs().keySet()) {
      if (topic.topic().startsWith("managed") && key.matches("segment.*|min.compaction.lag.ms")) {
        throw new PolicyViolationException(key + " can't be set");
      }
    }
  }

  public void configure(Map<String, ?> configs) {}

  public void close() {}
}
