import jakarta.jms.*;
import java.util.Map;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** Spring with every setting at its default, but for the addresses. */
final class SpringRestarts extends Scenarios {
    /** Each kind of factory is shared by some templates' threads and a listener container. */
    public void everyFactory() throws Exception {
        ConnectionFactory plain = factory(0, "imqAddressList", String.join(",", nodes));
        JmsPoolConnectionFactory pooled = new JmsPoolConnectionFactory();
        pooled.setConnectionFactory(plain);
        Outages outages = new Outages();
        Map.of("plain", plain, "caching", new CachingConnectionFactory(plain), "pooled", pooled).forEach((kind, factory) -> {
            JmsTemplate template = new JmsTemplate(factory);
            for (int i = 0; i < (factory == plain ? 2 : 6); i++) {
                outages.keepSending(kind + i, text -> template.convertAndSend(kind, text));
            }
            DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
            container.setConnectionFactory(factory);
            container.setDestinationName(kind);
            container.setMessageListener(listener(outages.receiver(kind + " listener")));
            container.afterPropertiesSet();
            container.start();
        });
        outages.endure();
    }
}
