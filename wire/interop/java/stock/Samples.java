import jakarta.jms.*;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One message of each body type, carrying a property of each type. The Go tests have the same ones. */
final class Samples {
    static final String TEXT = "Grüße, 世界 \0 😀";
    static final String LONG_TEXT = TEXT.repeat(5000);
    static final byte[] BYTES = {0, 1, -1, 127, -128};
    static final Map<String, Object> PROPERTIES = new LinkedHashMap<>();
    static final Map<String, Object> ENTRIES = new LinkedHashMap<>();

    static {
        PROPERTIES.put("bool", true);
        PROPERTIES.put("byte", Byte.MIN_VALUE);
        PROPERTIES.put("short", Short.MIN_VALUE);
        PROPERTIES.put("int", Integer.MIN_VALUE);
        PROPERTIES.put("long", Long.MIN_VALUE);
        PROPERTIES.put("float", 0.1f);
        PROPERTIES.put("double", -0.1);
        PROPERTIES.put("größe", TEXT);
        ENTRIES.putAll(PROPERTIES);
        ENTRIES.put("char", '世');
        ENTRIES.put("bytes", BYTES);
        ENTRIES.put("again", TEXT);
        ENTRIES.put("long text", LONG_TEXT);
    }

    static void send(Session session, Queue queue, boolean compress) throws JMSException {
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(BYTES);
        MapMessage map = session.createMapMessage();
        StreamMessage stream = session.createStreamMessage();
        for (var entry : ENTRIES.entrySet()) {
            map.setObject(entry.getKey(), entry.getValue());
            stream.writeObject(entry.getValue());
        }
        stream.writeObject(null);
        MessageProducer producer = session.createProducer(queue);
        for (Message message : List.of(session.createTextMessage(LONG_TEXT), bytes, map, stream,
                session.createObjectMessage("object"), session.createMessage())) {
            for (var property : PROPERTIES.entrySet()) {
                message.setObjectProperty(property.getKey(), property.getValue());
            }
            if (compress) {
                message.setBooleanProperty("JMS_SUN_COMPRESS", true);
            }
            message.setJMSCorrelationID("für 世界");
            message.setJMSType("Prüfung");
            message.setJMSReplyTo(session.createTopic("replies"));
            producer.send(message, DeliveryMode.PERSISTENT, 7, 0);
        }
    }

    static void expect(Session session, Queue queue) throws JMSException {
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            Scenarios.equal(LONG_TEXT, ((TextMessage) next(consumer, queue)).getText(), "text");
            Scenarios.equal(BYTES, next(consumer, queue).getBody(byte[].class), "bytes");
            MapMessage map = (MapMessage) next(consumer, queue);
            StreamMessage stream = (StreamMessage) next(consumer, queue);
            Scenarios.equal(ENTRIES.size(), map.getBody(Map.class).size(), "size of the map");
            for (var entry : ENTRIES.entrySet()) {
                Scenarios.equal(entry.getValue(), map.getObject(entry.getKey()), "map entry " + entry.getKey());
                Scenarios.equal(entry.getValue(), stream.readObject(), "stream value " + entry.getKey());
            }
            Scenarios.equal(null, stream.readObject(), "last stream value");
            Scenarios.equal("object", ((ObjectMessage) next(consumer, queue)).getObject(), "object");
            Scenarios.equal(null, next(consumer, queue).getBody(Object.class), "no body");
        }
    }

    private static Message next(MessageConsumer consumer, Queue queue) throws JMSException {
        Message message = Scenarios.receive(consumer);
        for (var property : PROPERTIES.entrySet()) {
            Scenarios.equal(property.getValue(), message.getObjectProperty(property.getKey()), "property " + property.getKey());
        }
        Scenarios.equal("für 世界", message.getJMSCorrelationID(), "JMSCorrelationID");
        Scenarios.equal("Prüfung", message.getJMSType(), "JMSType");
        Scenarios.equal("replies", ((Topic) message.getJMSReplyTo()).getTopicName(), "JMSReplyTo");
        Scenarios.equal(queue.getQueueName(), ((Queue) message.getJMSDestination()).getQueueName(), "JMSDestination");
        Scenarios.equal(7, message.getJMSPriority(), "JMSPriority");
        Scenarios.equal(DeliveryMode.PERSISTENT, message.getJMSDeliveryMode(), "JMSDeliveryMode");
        return message;
    }
}
