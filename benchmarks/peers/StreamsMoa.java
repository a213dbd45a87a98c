import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.CodedOutputStream;
import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import moa.classifiers.bayes.NaiveBayes;
import moa.core.Utils;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Kafka Streams with MOA's NaiveBayes: {@code StreamsMoa.java FORMAT BOOTSTRAP GROUP INPUT OUTPUT}.
 *
 * <p>MOA needs its schema up front: features x0 to x9, classes c0 to c3. One stream thread, since
 * there is one model.
 */
public class StreamsMoa {
  static final int FEATURES = 10;
  static final int PREFIX = 6;
  static final List<String> CLASSES = List.of("c0", "c1", "c2", "c3");

  final JsonFactory json =
      JsonFactory.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();
  final Map<String, Integer> columns = new HashMap<>();
  final ByteArrayOutputStream output = new ByteArrayOutputStream();
  final byte[] buffer = new byte[1024];
  final NaiveBayes model = new NaiveBayes();
  final InstancesHeader header;

  StreamsMoa() {
    List<Attribute> attributes = new ArrayList<>();
    for (int column = 0; column < FEATURES; column++) {
      attributes.add(new Attribute("x" + column));
      columns.put("x" + column, column);
    }
    attributes.add(new Attribute("label", CLASSES));
    header = new InstancesHeader(new Instances("events", attributes, 0));
    header.setClassIndex(FEATURES);
    model.setModelContext(header);
    model.prepareForUse();
  }

  double[] predictThenLearn(double[] row, String label) {
    row[FEATURES] = CLASSES.indexOf(label);
    Instance instance = new DenseInstance(1, row);
    instance.setDataset(header);
    double[] votes = model.getVotesForInstance(instance);
    model.trainOnInstance(instance);
    return votes;
  }

  /** The calls that generated classes would make, without their objects or a registry. */
  byte[] onProtobuf(byte[] value) {
    double[] row = new double[FEATURES + 1];
    String id = null;
    String label = null;
    try {
      CodedInputStream in = CodedInputStream.newInstance(value, PREFIX, value.length - PREFIX);
      for (int field; (field = in.readTag() >>> 3) != 0; ) {
        switch (field) {
          case 1 -> id = in.readString();
          case FEATURES + 2 -> label = in.readString();
          default -> row[field - 2] = in.readDouble();
        }
      }
      double[] votes = predictThenLearn(row, label);
      double total = Utils.sum(votes);
      CodedOutputStream out = CodedOutputStream.newInstance(buffer);
      out.writeRawBytes(value, 0, PREFIX);
      out.writeString(1, id);
      if (total > 0) {
        out.writeString(2, CLASSES.get(Utils.maxIndex(votes)));
      }
      for (int index = 0; total > 0 && index < votes.length; index++) {
        String name = CLASSES.get(index);
        out.writeTag(3, 2);
        out.writeUInt32NoTag(CodedOutputStream.computeStringSize(1, name) + 9);
        out.writeString(1, name);
        out.writeDouble(2, votes[index] / total);
      }
      out.writeString(4, label);
      return Arrays.copyOf(buffer, out.getTotalBytesWritten());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  byte[] onJson(byte[] value) {
    double[] row = new double[FEATURES + 1];
    String id = null;
    String label = null;
    output.reset();
    try (JsonParser in = json.createParser(value);
        JsonGenerator out = json.createGenerator(output)) {
      in.nextToken();
      for (String name; (name = in.nextFieldName()) != null; ) {
        in.nextToken();
        switch (name) {
          case "id" -> id = in.getText();
          case "label" -> label = in.getText();
          default -> row[columns.get(name)] = in.getDoubleValue();
        }
      }
      double[] votes = predictThenLearn(row, label);
      double total = Utils.sum(votes);
      out.writeStartObject();
      out.writeStringField("id", id);
      out.writeStringField("prediction", total > 0 ? CLASSES.get(Utils.maxIndex(votes)) : null);
      out.writeObjectFieldStart("probabilities");
      for (int index = 0; total > 0 && index < votes.length; index++) {
        out.writeNumberField(CLASSES.get(index), votes[index] / total);
      }
      out.writeEndObject();
      out.writeStringField("label", label);
      out.writeEndObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return output.toByteArray();
  }

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("application.id", arguments[2]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", 100);
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("state.dir", "streams-state");
    settings.put("consumer.max.poll.records", 5000);
    settings.put("producer.batch.size", 1 << 19);
    settings.put("producer.linger.ms", 20);
    settings.put("retry.backoff.ms", 5);

    StreamsBuilder builder = new StreamsBuilder();
    StreamsMoa learner = new StreamsMoa();
    boolean protobuf = arguments[0].equals("protobuf");
    builder.<byte[], byte[]>stream(arguments[3])
        .mapValues(value -> protobuf ? learner.onProtobuf(value) : learner.onJson(value))
        .to(arguments[4]);
    new KafkaStreams(builder.build(), settings).start();
  }
}
