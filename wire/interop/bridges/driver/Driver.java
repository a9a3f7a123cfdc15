import jakarta.jms.*;
import java.io.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.util.*;

/**
 * Lets a test be a JMS application inside a broker's JVM. Each connection to the driver's port
 * carries one request and its answer, which is a line of URL-encoded fields for each message.
 *
 * <pre>
 * send DESTINATION KIND BODY...   receive DESTINATION COUNT   subscribe TOPIC   depth QUEUE
 * </pre>
 */
public final class Driver {
  private static final long TIMEOUT_MILLIS = 90_000;

  /** Serves requests until the JVM is killed. */
  public static void serve(ConnectionFactory factory, int port) throws Exception {
    try (Connection connection = factory.createConnection();
        ServerSocket listener = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
      connection.setClientID("driver");
      connection.start();
      System.out.println("the broker is ready");
      while (true) {
        Socket socket = listener.accept();
        new Thread(() -> answer(connection, socket)).start();
      }
    }
  }

  private static void answer(Connection connection, Socket socket) {
    try (socket; PrintStream out = new PrintStream(socket.getOutputStream())) {
      // A transaction makes sure that what was sent or taken stays so after a kill.
      try (Session session = connection.createSession(true, Session.SESSION_TRANSACTED)) {
        String line = new BufferedReader(new InputStreamReader(socket.getInputStream())).readLine();
        perform(session, Arrays.stream(line.split(" ", -1)).map(word -> URLDecoder.decode(word, StandardCharsets.UTF_8)).toList(), out);
        session.commit();
        out.println("done");
      } catch (Exception e) {
        e.printStackTrace(out);
      }
    } catch (IOException e) {
      e.printStackTrace();
    }
  }

  private static void perform(Session session, List<String> words, PrintStream out) throws Exception {
    String name = words.get(1).substring("queue:".length());
    Destination destination = words.get(1).startsWith("queue:") ? session.createQueue(name) : session.createTopic(name);
    switch (words.get(0)) {
      case "send" -> {
        MessageProducer producer = session.createProducer(destination);
        for (String body : words.subList(3, words.size())) {
          producer.send(create(session, words.get(2), body), DeliveryMode.PERSISTENT, 7, 3_600_000);
        }
      }
      case "subscribe" -> session.createDurableSubscriber((Topic) destination, name).close();
      case "receive" -> {
        MessageConsumer consumer =
            words.get(1).startsWith("queue:") ? session.createConsumer(destination) : session.createDurableSubscriber((Topic) destination, name);
        for (int i = Integer.parseInt(words.get(2)); i > 0; i--) {
          out.println(describe(Objects.requireNonNull(consumer.receive(TIMEOUT_MILLIS), "no message came")));
        }
      }
      case "depth" -> out.println("depth=" + Collections.list((Enumeration<?>) session.createBrowser((jakarta.jms.Queue) destination).getEnumeration()).size());
      default -> throw new IllegalArgumentException(words.get(0));
    }
  }

  private static Message create(Session session, String kind, String body) throws JMSException {
    Message message =
        switch (kind) {
          case "text" -> session.createTextMessage(body);
          case "object" -> session.createObjectMessage(body);
          case "bytes" -> {
            BytesMessage bytes = session.createBytesMessage();
            bytes.writeBytes(body.getBytes(StandardCharsets.UTF_8));
            yield bytes;
          }
          case "map" -> {
            MapMessage map = session.createMapMessage();
            for (String key : body.split(",")) {
              map.setString(key, body);
            }
            yield map;
          }
          case "stream" -> {
            StreamMessage stream = session.createStreamMessage();
            for (String field : body.split(",")) {
              stream.writeObject(field.matches("[0-9]+") ? (Object) Integer.valueOf(field) : field);
            }
            yield stream;
          }
          default -> throw new IllegalArgumentException(kind);
        };
    message.setJMSCorrelationID("c:1");
    message.setJMSType("order");
    message.setJMSReplyTo(session.createQueue("replies"));
    message.setStringProperty("region", "eu");
    return message;
  }

  private static String describe(Message message) throws JMSException {
    Map<String, Object> fields = new TreeMap<>();
    if (message instanceof TextMessage text) {
      fields.put("kind", "text");
      fields.put("body", text.getText());
    } else {
      fields.put("kind", "bytes");
      fields.put("body", new String(message.getBody(byte[].class), StandardCharsets.UTF_8));
    }
    fields.put("priority", message.getJMSPriority());
    fields.put("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
    fields.put("expires", message.getJMSExpiration());
    fields.put("correlation-id", message.getJMSCorrelationID());
    fields.put("type", message.getJMSType());
    fields.put("reply-to", message.getJMSReplyTo() instanceof jakarta.jms.Queue queue ? "/queue/" + queue.getQueueName() : null);
    fields.put("region", message.getStringProperty("region"));
    StringJoiner line = new StringJoiner("&");
    fields.forEach((name, value) -> line.add(name + "=" + URLEncoder.encode(String.valueOf(value), StandardCharsets.UTF_8)));
    return line.toString();
  }
}
