import jakarta.jms.*;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;

/** The Java end of an exchange with a STOMP client. The argument is the queue. */
final class StompPeer extends Scenarios {
    private static final String HEADER_TEXT = "a:b\\d\nzwölf 😀";
    private static final Map<String, Object> PROPERTIES = Map.of("größe", HEADER_TEXT, "amount", 12, "bool", true,
            "byte", Byte.MIN_VALUE, "short", Short.MIN_VALUE, "long", Long.MIN_VALUE, "float", 0.5f, "double", -2.25);

    public void send() throws Exception {
        Session session = session(0);
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(Samples.BYTES);
        MapMessage map = session.createMapMessage();
        map.setString("größe", Samples.TEXT);
        map.setInt("count", 3);
        StreamMessage stream = session.createStreamMessage();
        stream.writeString(Samples.TEXT);
        stream.writeInt(3);
        MessageProducer producer = session.createProducer(queue(args.get(0)));
        for (Message message : List.of(session.createTextMessage(Samples.TEXT), bytes, map, stream,
                session.createObjectMessage("object"), session.createMessage())) {
            message.setJMSCorrelationID("für 世界");
            message.setJMSType("Prüfung");
            message.setJMSReplyTo(session.createTopic("replies"));
            for (var property : PROPERTIES.entrySet()) {
                message.setObjectProperty(property.getKey(), property.getValue());
            }
            producer.send(message, DeliveryMode.PERSISTENT, 7, 0);
        }
    }

    public void expect() throws Exception {
        MessageConsumer consumer = session(0).createConsumer(queue(args.get(0)));
        equal(Samples.TEXT, ((TextMessage) next(consumer)).getText(), "text");
        equal(Samples.BYTES, ((BytesMessage) next(consumer)).getBody(byte[].class), "bytes");
        equal(Map.of("größe", Samples.TEXT, "count", 3L), next(consumer).getBody(Map.class), "map");
        StreamMessage stream = (StreamMessage) next(consumer);
        equal(List.of(Samples.TEXT, 3L), List.of(stream.readObject(), stream.readObject()), "stream");
        equal("object", ((ObjectMessage) next(consumer)).getObject(), "object");
        equal(null, next(consumer).getBody(Object.class), "no body");
    }

    public void answer() throws Exception {
        Session session = session(0);
        TextMessage question = (TextMessage) receive(session.createConsumer(queue(args.get(0))));
        equal(true, question.getJMSReplyTo() instanceof TemporaryQueue, "the reply goes to a temporary queue");
        Matrix.reply(session, question);
    }

    /** Copies a message's properties to a new one, from a consumer and from a browser. */
    public void copy() throws Exception {
        Session session = session(0);
        Queue source = queue(args.get(0));
        String selector = "content_$2D_type = 'text/plain' AND _$69_n = 'keyword'";
        MessageConsumer consumer = session.createConsumer(source, selector);
        Message received = receive(consumer);
        equal("text/plain", received.getStringProperty("content_$2D_type"), "content-type");
        Enumeration<?> browsed = session.createBrowser(source, "content_$2D_type = 'text/html'").getEnumeration();
        copyOf(session, (Message) browsed.nextElement());

        Message copy = copyOf(session, received);
        copy.setStringProperty("set_$2D_in_$2D_java", "yes");
        session.createProducer(queue(args.get(1))).send(copy);
    }

    private static Message copyOf(Session session, Message message) throws JMSException {
        Message copy = session.createTextMessage(message.getBody(String.class));
        Enumeration<?> names = message.getPropertyNames();
        for (Object name : Collections.list(names)) {
            copy.setObjectProperty((String) name, message.getObjectProperty((String) name));
        }
        return copy;
    }

    private static Message next(MessageConsumer consumer) throws JMSException {
        Message message = receive(consumer);
        equal("für 世界", message.getJMSCorrelationID(), "JMSCorrelationID");
        equal("Prüfung", message.getJMSType(), "JMSType");
        equal("replies", ((Topic) message.getJMSReplyTo()).getTopicName(), "JMSReplyTo");
        equal(7, message.getJMSPriority(), "JMSPriority");
        for (var property : PROPERTIES.entrySet()) {
            equal(property.getValue(), message.getObjectProperty(property.getKey()), property.getKey());
        }
        equal(true, message.getJMSMessageID().startsWith("ID:"), "the form of JMSMessageID");
        return message;
    }
}
