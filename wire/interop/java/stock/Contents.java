import jakarta.jms.*;
import java.util.Random;

/** What a message holds arrives as it was sent. */
final class Contents extends Scenarios {
    public void everyBodyAndPropertyType() throws Exception {
        Samples.send(session(0), queue(), false);
        Samples.expect(session(1), queue());
    }

    public void compressed() throws Exception {
        Samples.send(session(1), queue(), true);
        Samples.expect(session(2), queue());
    }

    public void headerStampedByTheProducer() throws Exception {
        Session session = session(0);
        Message sent = session.createMessage();
        session.createProducer(queue()).send(sent, DeliveryMode.NON_PERSISTENT, 0, 3_600_000);
        Message got = receive(session(1).createConsumer(queue(), "JMSMessageID = '" + sent.getJMSMessageID() + "'"));
        equal(sent.getJMSMessageID(), got.getJMSMessageID(), "JMSMessageID");
        equal(sent.getJMSTimestamp(), got.getJMSTimestamp(), "JMSTimestamp");
        equal(sent.getJMSExpiration(), got.getJMSExpiration(), "JMSExpiration");
        equal(DeliveryMode.NON_PERSISTENT, got.getJMSDeliveryMode(), "JMSDeliveryMode");
        equal(0, got.getJMSPriority(), "JMSPriority");
    }

    /** The client writes header strings in an encoding that it cannot itself read. */
    public void emojiInHeaderStrings() throws Exception {
        Session session = session(0);
        Message sent = session.createMessage();
        sent.setJMSCorrelationID("😀");
        session.createProducer(queue()).send(sent);
        equal("😀", receive(session(1).createConsumer(queue(), "JMSCorrelationID LIKE '_'")).getJMSCorrelationID(), "JMSCorrelationID");
    }

    public void largeBody() throws Exception {
        byte[] body = new byte[20 << 20];
        new Random(1).nextBytes(body);
        Session session = session(0);
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(body);
        session.createProducer(queue()).send(message);
        equal(body, receive(session(1).createConsumer(queue())).getBody(byte[].class), "body");
    }

    public void forwardedMessageStartsAfresh() throws Exception {
        Session session = connect(0).createSession(Session.CLIENT_ACKNOWLEDGE);
        send(session, queue(), "a");
        MessageConsumer consumer = session.createConsumer(queue());
        expect(consumer, "a");
        session.recover();
        Message message = expectDelivery(2, consumer, "a");
        Queue onward = queue(name + ".onward");
        session.createProducer(onward).send(message);
        Message copy = expectDelivery(1, session(1).createConsumer(onward), "a");
        equal(message.getJMSMessageID(), copy.getJMSMessageID(), "JMSMessageID");
    }
}
