import jakarta.jms.*;

/** Destinations whose real names the client would refuse. names_test.go is the other side. */
final class Names extends Scenarios {
    public void escaped() throws Exception {
        String real = args.get(0);
        Session session = session(0);
        Queue queue = session.createQueue("mq.name." + real);
        MessageConsumer subscriber = session.createConsumer(session.createTopic("mq.name.eu-west.*"));

        Message browsed = (Message) session.createBrowser(queue).getEnumeration().nextElement();
        equal(queue.getQueueName(), ((Queue) browsed.getJMSDestination()).getQueueName(), "JMSDestination");
        Message request = expect(session.createConsumer(queue), "request");
        equal("mq.name.eu-west.9", ((Topic) request.getJMSReplyTo()).getTopicName(), "JMSReplyTo");

        Message reply = session.createTextMessage("reply");
        reply.setJMSReplyTo(request.getJMSDestination());
        session.createProducer(request.getJMSReplyTo()).send(reply);
        equal("mq.name.eu-west.9", ((Topic) expect(subscriber, "reply").getJMSDestination()).getTopicName(), "JMSDestination");
        send(session, session.createQueue("mq.name.a_$2D_b"), "needlessly escaped");
        expect(session.createConsumer(session.createQueue("a_$2D_b")), "needlessly escaped");
    }
}
